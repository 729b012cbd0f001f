#include "supervisor/privilege.h"

#include "tracee/live.h"
#include "tracee/proc.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_INTERPRETERS = 4, FIRST_LINE_SIZE = 256 };

bool privilege_covers_all(void)
{
    static ProcStatus own;
    return (own.state || proc_status(getpid(), &own)) && own.capabilities >> CAP_SYS_PTRACE & 1;
}

/* A path that leads us to the file that the thread means. */
static char *path_for_us(pid_t tid, int folder, const char *path)
{
    static const char *const own[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}};
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        if (g_str_has_prefix(path, own[i][0]))
            return g_strdup_printf("/proc/%d/%s%s", tid, own[i][1], path + strlen(own[i][0]));
    if (*path == '/' || folder == AT_FDCWD)
        return g_strdup_printf("/proc/%d/%s/%s", tid, *path == '/' ? "root" : "cwd", path);
    return g_strdup_printf("/proc/%d/fd/%d%s%s", tid, folder, *path ? "/" : "", path);
}

/* NULL unless the file is a script. */
static char *interpreter_of(const char *path)
{
    char line[FIRST_LINE_SIZE] = "";
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool is_script = read(fd, line, sizeof line - 1) > 0 && g_str_has_prefix(line, "#!");
    if (fd >= 0)
        close(fd);
    const char *start = line + 2 + strspn(line + 2, " \t");
    return is_script ? g_strndup(start, strcspn(start, " \t\n")) : NULL;
}

static bool grants_privilege(pid_t tid, const char *path, const struct stat *file)
{
    const mode_t set_gid = S_ISGID | S_IXGRP;
    struct statvfs mount;
    ProcStatus status;
    const bool wants_more = (file->st_mode & S_ISUID && file->st_uid != geteuid()) ||
                            ((file->st_mode & set_gid) == set_gid && file->st_gid != getegid()) ||
                            getxattr(path, "security.capability", NULL, 0) > 0;
    return wants_more && statvfs(path, &mount) == 0 && !(mount.f_flag & ST_NOSUID) &&
           proc_status(tid, &status) && !status.no_new_privileges;
}

bool privilege_is_at_stake(pid_t tid, int folder, const char *path)
{
    g_autofree char *file = privilege_covers_all() ? NULL : path_for_us(tid, folder, path);
    struct stat found;
    for (int depth = 0; file && stat(file, &found) == 0 && S_ISREG(found.st_mode); depth++) {
        g_autofree char *interpreter = depth < MOST_INTERPRETERS ? interpreter_of(file) : NULL;
        if (!interpreter)
            return grants_privilege(tid, file, &found);
        g_free(file);
        file = path_for_us(tid, AT_FDCWD, interpreter);
    }
    return false;
}

char *privilege_lost_at_exec(pid_t tid, int folder, Address path)
{
    if (privilege_covers_all())
        return NULL;
    char text[PATH_MAX] = "";
    g_autoptr(Target) target = live_target_new(tid);
    target_read_some(target, path, text, sizeof text - 1);
    if (!privilege_is_at_stake(tid, folder, text))
        return NULL;
    g_autofree char *open_file = *text ? NULL : proc_link("%d/fd/%d", tid, folder);
    return g_path_get_basename(open_file ? open_file : text);
}
