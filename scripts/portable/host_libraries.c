/* A static glibc crashes in the shared libraries of another release, so the static file loads none.
 * portable.mk has the linker send here the calls by which GLib and libdw would. */
#include "base/host_libraries.h"

#include <glib.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

/* Sorted, and generated from the shared C library of the machine that built this. */
extern const char *const libc_exports[];
extern const size_t libc_export_count;

bool host_libraries_can_be_loaded(void)
{
    return false;
}

static int compare_names(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

bool host_libc_exports(const char *name)
{
    return bsearch(name, libc_exports, libc_export_count, sizeof *libc_exports, compare_names);
}

void *load_nothing(const char *, int) __asm__("__wrap_dlopen");
struct passwd *find_no_user(uid_t) __asm__("__wrap_getpwuid");
int find_no_user_by_id(uid_t, struct passwd *, char *, size_t,
                       struct passwd **) __asm__("__wrap_getpwuid_r");
int find_no_user_by_name(const char *, struct passwd *, char *, size_t,
                         struct passwd **) __asm__("__wrap_getpwnam_r");

void *load_nothing(const char *path G_GNUC_UNUSED, int flags G_GNUC_UNUSED)
{
    return NULL;
}

struct passwd *find_no_user(uid_t id G_GNUC_UNUSED)
{
    return NULL;
}

int find_no_user_by_id(uid_t id G_GNUC_UNUSED, struct passwd *user G_GNUC_UNUSED,
                       char *buffer G_GNUC_UNUSED, size_t size G_GNUC_UNUSED, struct passwd **found)
{
    *found = NULL;
    return 0;
}

int find_no_user_by_name(const char *name G_GNUC_UNUSED, struct passwd *user, char *buffer,
                         size_t size, struct passwd **found)
{
    return find_no_user_by_id(0, user, buffer, size, found);
}
