/* A library to preload into dlwatch, which shows it the /proc of another system. OTHER_PROC is:
 *   no_calls         no /proc/PID/syscall, as in gVisor
 *   no_filter_count  no Seccomp_filters in status, as before Linux 5.9
 *   other_inodes     inodes in maps that differ from stat's, as on overlayfs after a copy-up
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static char imitated[32];

__attribute__((constructor)) static void spare_the_command(void)
{
    const char *chosen = getenv("OTHER_PROC");
    snprintf(imitated, sizeof imitated, "%s", chosen ? chosen : "");
    unsetenv("LD_PRELOAD");
}

static bool affects(const char *mode, const char *pattern, const char *path)
{
    return strcmp(imitated, mode) == 0 && fnmatch(pattern, path, 0) == 0;
}

static void drop_filter_count(char *line)
{
    if (strstr(line, "Seccomp_filters:") == line)
        *line = '\0';
}

static void change_inode(char *line)
{
    char *path = strchr(line, '/'), *digit = path;
    if (!path || strstr(path, "/memfd:") == path)
        return;
    while (*--digit == ' ')
        continue;
    *digit ^= 1;
}

static int edited(int fd, void (*edit)(char *line))
{
    FILE *original = fd < 0 ? NULL : fdopen(fd, "r");
    if (!original)
        return fd;
    const int copy = memfd_create("edited", MFD_CLOEXEC);
    for (char line[8192]; fgets(line, sizeof line, original);) {
        edit(line);
        dprintf(copy, "%s", line);
    }
    fclose(original);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

int open_other(const char *path, int flags, ...) __asm__("open");

int open_other(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (affects("no_calls", "/proc/*/syscall", path)) {
        errno = ENOENT;
        return -1;
    }
    const int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (affects("no_filter_count", "/proc/*/status", path))
        return edited(fd, drop_filter_count);
    return affects("other_inodes", "/proc/*/maps", path) ? edited(fd, change_inode) : fd;
}
