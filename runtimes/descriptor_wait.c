#include "runtimes/descriptor_wait.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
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
        wait.pipe = strtoull(file + strlen("pipe:["), NULL, 10);
    else
        wait.file = g_intern_string(file);
    return wait;
}

char *wait_file_name(const Wait *wait)
{
    return wait->pipe ? g_strdup_printf("pipe:[%" G_GUINT64_FORMAT "]", wait->pipe)
                      : g_strdup(wait->file);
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
