#include "hangs/descriptors.h"

#include "base/each.h"
#include "tracee/sockets.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

DescriptorTables *descriptors_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
}

static GHashTable *read_table(pid_t via)
{
    GHashTable *table =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    g_autoptr(GArray) fds = proc_numbers("%d/fd", via);
    EACH (const int, fd, fds) {
        g_autofree char *link = proc_link("%d/fd/%d", via, *fd);
        if (!link)
            continue;
        GArray *same = g_hash_table_lookup(table, link);
        if (!same)
            g_hash_table_insert(table, g_strdup(link),
                                same = g_array_new(false, false, sizeof(int)));
        g_array_append_val(same, *fd);
    }
    return table;
}

static GHashTable *table_of(DescriptorTables *descriptors, pid_t via)
{
    GHashTable *table = g_hash_table_lookup(descriptors, GINT_TO_POINTER(via));
    if (!table)
        g_hash_table_insert(descriptors, GINT_TO_POINTER(via), table = read_table(via));
    return table;
}

int descriptors_find(DescriptorTables *descriptors, pid_t via, const char *link)
{
    const GArray *fds = g_hash_table_lookup(table_of(descriptors, via), link);
    return fds ? g_array_index(fds, int, fds->len - 1) : -1;
}

/* The highest descriptor of each of its Unix sockets. */
static const GArray *unix_sockets_of(DescriptorTables *descriptors, pid_t via)
{
    static const char key[] = "Unix sockets"; /* no link reads like this */
    GHashTable *table = table_of(descriptors, via);
    GArray *sockets = g_hash_table_lookup(table, key);
    if (sockets)
        return sockets;
    sockets = g_array_new(false, false, sizeof(int));
    GHashTableIter each;
    g_hash_table_iter_init(&each, table);
    for (gpointer link, same; g_hash_table_iter_next(&each, &link, &same);) {
        const GArray *fds = same;
        const int fd = g_array_index(fds, int, fds->len - 1);
        g_autofree char *protocol = socket_inode_of(link) ? socket_protocol(via, fd) : NULL;
        if (protocol && g_str_has_prefix(protocol, "UNIX"))
            g_array_append_val(sockets, fd);
    }
    g_hash_table_insert(table, g_strdup(key), sockets);
    return sockets;
}

bool descriptors_may_be_unlisted(DescriptorTables *descriptors, pid_t via)
{
    EACH (const int, fd, unix_sockets_of(descriptors, via)) {
        /* Before Linux 5.6 the count is not given, and may be anything. */
        g_autofree char *info = proc_read("%d/fdinfo/%d", via, *fd);
        if (info && !strstr(info, "\nscm_fds: 0\n"))
            return true;
    }
    return g_hash_table_contains(table_of(descriptors, via), "anon_inode:[io_uring]");
}

bool descriptors_can_be_sent(DescriptorTables *descriptors, pid_t via, const char *const *except)
{
    EACH (const int, fd, unix_sockets_of(descriptors, via)) {
        bool counts = *fd > STDERR_FILENO;
        for (const char *const *link = except; link && *link; link++)
            counts &= descriptors_find(descriptors, via, *link) != *fd;
        if (counts)
            return true;
    }
    return false;
}

static bool is_other_end(const char *info, const Wait *wait)
{
    const char *flags = strstr(info, "flags:");
    return flags && (strtol(flags + strlen("flags:"), NULL, 8) & O_ACCMODE) !=
                        (wait->mode == MODE_READ ? O_RDONLY : O_WRONLY);
}

/* "lock: 1: POSIX ADVISORY WRITE 123 08:01:456 0 EOF", which this cuts into fields. */
static bool is_in_the_way(char *line, bool is_waiter, bool is_own_descriptor, const Wait *wait)
{
    enum { CLASS = 2, MODE = 4, FIRST = 7, LAST = 8 };
    char *fields[LAST + 1], *rest;
    for (int i = 0; i <= LAST; i++)
        if (!(fields[i] = strtok_r(i == 0 ? line : NULL, " \t", &rest)))
            return false;
    const bool by_process = strcmp(fields[CLASS], "POSIX") == 0;
    const bool asks_by_process = strcmp(wait->variety, "POSIX") == 0;
    const uint64_t last =
        strcmp(fields[LAST], "EOF") == 0 ? UINT64_MAX : strtoull(fields[LAST], NULL, 10);
    if ((strcmp(fields[CLASS], "FLOCK") == 0) != (strcmp(wait->variety, "flock") == 0) ||
        (by_process == asks_by_process && (by_process ? is_waiter : is_own_descriptor)))
        return false;
    return (wait->mode == MODE_WRITE || strcmp(fields[MODE], "WRITE") == 0) &&
           strtoull(fields[FIRST], NULL, 10) <= wait->last && last >= wait->first;
}

bool fdinfo_reaches(const char *info, bool is_waiter, bool is_own_descriptor, const Wait *wait)
{
    if (wait->kind == OBJECT_PIPE)
        return is_other_end(info, wait);
    g_auto(GStrv) lines = g_strsplit(info, "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, "lock:") &&
            is_in_the_way(*line, is_waiter, is_own_descriptor, wait))
            return true;
    return false;
}

bool descriptors_reach(DescriptorTables *descriptors, pid_t via, bool is_waiter, const Wait *wait)
{
    g_autofree char *name = wait_file_name(wait);
    const GArray *fds = name ? g_hash_table_lookup(table_of(descriptors, via), name) : NULL;
    for (guint i = 0; fds && i < fds->len; i++) {
        const int fd = g_array_index(fds, int, i);
        g_autofree char *info = proc_read("%d/fdinfo/%d", via, fd);
        if (info && fdinfo_reaches(info, is_waiter, is_waiter && fd == wait->fd, wait))
            return true;
    }
    return false;
}

/* Each "1: FLOCK ADVISORY WRITE 123 08:01:456 0 EOF" is followed by its waiters, "1: -> FLOCK...".
 */
pid_t descriptors_lock_taker(pid_t pid, pid_t via, int fd)
{
    g_autofree char *info = proc_read("%d/fdinfo/%d", via, fd), *locks = proc_read("locks");
    const char *field = info ? strstr(info, "\nino:") : NULL;
    if (!field || !locks)
        return 0;
    g_autofree char *file = g_strdup_printf(":%llu ", strtoull(field + strlen("\nino:"), NULL, 10));
    pid_t taker = 0;
    char *rest;
    for (char *line = strtok_r(locks, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *mode = strstr(line, " WRITE ") ?: strstr(line, " READ ");
        const pid_t named = mode ? (pid_t)strtol(strchr(mode + 1, ' '), NULL, 10) : 0;
        if (!strstr(line, "->"))
            taker = named;
        else if (named == pid && strstr(line, file))
            return taker;
    }
    return 0;
}

bool mappings_reach(const GArray *mappings, const Mapping *shared)
{
    EACH (const Mapping, mapping, mappings)
        if (mapping->shared && mapping->inode == shared->inode && mapping->device == shared->device)
            return true;
    return false;
}
