#include "tracee/core/sysroot.h"

#include <glib.h>
#include <string.h>

enum { MOST_LINKS = 40 };

static const char *sysroot;

void sysroot_set(const char *folder)
{
    sysroot = folder;
}

/* Appends `path` to `resolved` as if the sysroot were /, since links in it may be absolute. */
static void resolve(GString *resolved, const char *path, int *links_left)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    if (*path == '/')
        g_string_truncate(resolved, 0);
    for (char **part = parts; *part; part++) {
        if (g_str_equal(*part, "..") && resolved->len > 0)
            g_string_truncate(resolved, (size_t)(strrchr(resolved->str, '/') - resolved->str));
        if (!**part || g_str_equal(*part, ".") || g_str_equal(*part, ".."))
            continue;
        g_autofree char *whole = g_strconcat(sysroot, resolved->str, "/", *part, NULL);
        g_autofree char *link = g_file_read_link(whole, NULL);
        if (link && (*links_left)-- > 0)
            resolve(resolved, link, links_left);
        else
            g_string_append_printf(resolved, "/%s", *part);
    }
}

char *sysroot_locate(const char *path)
{
    if (!sysroot)
        return NULL;
    g_autoptr(GString) resolved = g_string_new(NULL);
    resolve(resolved, path, &(int){MOST_LINKS});
    return g_build_filename(sysroot, resolved->str, NULL);
}
