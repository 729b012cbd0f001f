#include "runtimes/descriptor_wait.h"

#include "tracee/sockets.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool decode_range_lock(Target *target, const ProcCall *call, Wait *wait)
{
    const int command = (int)call->arguments[1];
    struct flock request;
    if ((command != F_SETLKW && command != F_OFD_SETLKW) ||
        !target_read(target, address_of(call->arguments[2]), &request, sizeof request))
        return false;
    wait->variety = command == F_SETLKW ? "POSIX" : "OFD";
    wait->mode = request.l_type == F_RDLCK ? MODE_READ : MODE_WRITE;
    /* A range that starts from the file position is taken as the whole file. */
    if (request.l_whence == SEEK_SET && request.l_len >= 0) {
        wait->first = (uint64_t)request.l_start;
        wait->last = request.l_len ? wait->first + (uint64_t)request.l_len - 1 : UINT64_MAX;
    }
    return true;
}

Wait wait_on_descriptor(Target *target, pid_t tid, const ProcCall *call, const Syscall *known)
{
    Wait wait = {known->kind, known->mode, .fd = (int)call->arguments[0], .last = UINT64_MAX};
    g_autofree char *file = proc_link("%d/fd/%d", tid, wait.fd);
    if (!file)
        return (Wait){0};
    wait.inode = socket_inode_of(file);
    if (wait.inode && known->flags & MAY_WRITE_SHORT)
        return (Wait){OBJECT_SOCKET, MODE_WRITE, .cancellable = true, .fd = wait.fd,
                      .inode = wait.inode};
    if (wait.inode || known->kind == OBJECT_SOCKET)
        return (Wait){0};
    if (known->kind == OBJECT_PIPE && !g_str_has_prefix(file, "pipe:")) {
        if (file[0] != '/' || !proc_is_fifo(tid, wait.fd))
            return (Wait){0};
        wait.variety = "named";
    } else if (call->number == SYS_flock) {
        wait.variety = "flock";
        wait.mode = call->arguments[1] & LOCK_SH ? MODE_READ : MODE_WRITE;
    } else if (call->number == SYS_fcntl && !decode_range_lock(target, call, &wait)) {
        return (Wait){0};
    }
    wait.cancellable = call->number != SYS_flock;
    if (g_str_has_prefix(file, "pipe:["))
        wait.inode = strtoull(file + strlen("pipe:["), NULL, 10);
    else
        wait.file = g_intern_string(file);
    return wait;
}

char *wait_file_name(const Wait *wait)
{
    if (wait->kind == OBJECT_SOCKET)
        return socket_link(wait->inode);
    return wait->inode ? g_strdup_printf("pipe:[%" G_GUINT64_FORMAT "]", wait->inode)
                       : g_strdup(wait->file);
}

static bool names_a_fifo(pid_t tid, int folder, const char *path)
{
    g_autofree char *whole = path[0] == '/' ? g_strdup_printf("/proc/%d/root%s", tid, path)
                             : folder == AT_FDCWD
                                 ? g_strdup_printf("/proc/%d/cwd/%s", tid, path)
                                 : g_strdup_printf("/proc/%d/fd/%d/%s", tid, folder, path);
    struct statx file;
    return statx(AT_FDCWD, whole, AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
           S_ISFIFO(file.stx_mode);
}

char *wait_opening_fifo(Target *target, pid_t tid, const ProcCall *call)
{
    const bool has_folder = call->number == SYS_openat || call->number == SYS_openat2;
    if (call->state != CALL_BLOCKED ||
        !(has_folder || call->number == SYS_open || call->number == SYS_creat))
        return NULL;
    char path[PATH_MAX] = "";
    target_read_some(target, address_of(call->arguments[has_folder]), path, sizeof path - 1);
    /* The path is the last resort: a file system that hangs the thread would hang us too. */
    g_autofree char *function = proc_read("%d/wchan", tid);
    const bool is_fifo =
        function && g_ascii_isalpha(function[0])
            ? g_str_has_prefix(function, "wait_for_partner") ||
                  g_str_has_prefix(function, "fifo_open") || g_str_has_prefix(function, "pipe_wait")
            : names_a_fifo(tid, has_folder ? (int)call->arguments[0] : AT_FDCWD, path);
    return is_fifo ? g_strdup(path) : NULL;
}

char *wait_describe_call(pid_t tid, const ProcCall *call)
{
    const Syscall *known = syscall_in(call);
    if (call->state != CALL_BLOCKED)
        return g_strdup("a page fault");
    if (call->number == SYS_restart_syscall)
        return g_strdup("a timed sleep");
    if (!known)
        return g_strdup_printf("system call %d", call->number);
    const char *name = known->name + (g_str_has_prefix(known->name, "rt_") ? strlen("rt_") : 0);
    if (!(known->flags & ON_DESCRIPTOR))
        return g_strdup_printf("%s()", name);
    const int fd = (int)call->arguments[0];
    g_autofree char *file = tid ? proc_link("%d/fd/%d", tid, fd) : NULL;
    if (!file)
        return g_strdup_printf("%s() on descriptor %d", name, fd);
    return g_strdup_printf("%s() on %s", name,
                           g_str_has_prefix(file, "socket:") ? "a socket" : file);
}
