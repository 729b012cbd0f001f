/* Waits that the kernel keeps: pipes, file locks and children; and words for any other call. */
#include "runtimes/futex.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

typedef struct {
    int number;
    const char *name;
    bool on_descriptor;
    ObjectKind kind;
    LockMode mode;
} KernelCall;

#define PLAIN(name)                                                                                \
    {                                                                                              \
        SYS_##name, #name, false, OBJECT_NONE, MODE_EXCLUSIVE                                      \
    }
#define ON_FD(name)                                                                                \
    {                                                                                              \
        SYS_##name, #name, true, OBJECT_NONE, MODE_EXCLUSIVE                                       \
    }
#define WAIT(name, on_fd, kind, mode)                                                              \
    {                                                                                              \
        SYS_##name, #name, on_fd, OBJECT_##kind, MODE_##mode                                       \
    }

static const KernelCall kernel_calls[] = {
    WAIT(read, true, PIPE, READ),
    WAIT(readv, true, PIPE, READ),
    WAIT(write, true, PIPE, WRITE),
    WAIT(writev, true, PIPE, WRITE),
    WAIT(flock, true, FILE_LOCK, WRITE),
    WAIT(fcntl, true, FILE_LOCK, WRITE),
    WAIT(wait4, false, CHILD, EXCLUSIVE),
    WAIT(waitid, false, CHILD, EXCLUSIVE),
    ON_FD(recvfrom),
    ON_FD(recvmsg),
    ON_FD(recvmmsg),
    ON_FD(sendto),
    ON_FD(sendmsg),
    ON_FD(accept),
    ON_FD(accept4),
    ON_FD(connect),
    ON_FD(pread64),
    ON_FD(pwrite64),
    ON_FD(fsync),
    ON_FD(fdatasync),
    ON_FD(ioctl),
    ON_FD(splice),
    ON_FD(sendfile),
    PLAIN(poll),
    PLAIN(ppoll),
    PLAIN(select),
    PLAIN(pselect6),
    PLAIN(epoll_wait),
    PLAIN(epoll_pwait),
    PLAIN(epoll_pwait2),
    PLAIN(nanosleep),
    PLAIN(clock_nanosleep),
    PLAIN(pause),
    PLAIN(rt_sigsuspend),
    PLAIN(rt_sigtimedwait),
    PLAIN(open),
    PLAIN(openat),
    PLAIN(semop),
    PLAIN(semtimedop),
    PLAIN(msgrcv),
    PLAIN(msgsnd),
    PLAIN(mq_timedreceive),
    PLAIN(mq_timedsend),
    PLAIN(io_getevents),
    PLAIN(io_uring_enter),
    PLAIN(futex),
    PLAIN(vfork),
    PLAIN(clone),
    PLAIN(clone3),
    PLAIN(sched_yield),
};

static const KernelCall *kernel_call(const ProcCall *call)
{
    for (size_t i = 0; call->state == CALL_BLOCKED && i < G_N_ELEMENTS(kernel_calls); i++)
        if (kernel_calls[i].number == call->number)
            return &kernel_calls[i];
    return NULL;
}

bool wait_is_of_interest(const ProcCall *call)
{
    const KernelCall *known = kernel_call(call);
    return call->state == CALL_BLOCKED &&
           (futex_is_wait(call) || (known && known->kind != OBJECT_NONE));
}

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

static Wait decode_descriptor(Target *target, pid_t tid, const ProcCall *call,
                              const KernelCall *known)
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

Wait wait_decode(Layout *layout, pid_t tid, const ProcCall *call, const MachineState *machine)
{
    const KernelCall *known = kernel_call(call);
    if (call->state == CALL_BLOCKED && futex_is_wait(call))
        return futex_decode(layout, call, machine);
    if (!known || known->kind == OBJECT_NONE || !tid)
        return (Wait){0};
    if (known->on_descriptor)
        return decode_descriptor(layout_target(layout), tid, call, known);
    const pid_t child = call->number == SYS_wait4          ? (pid_t)call->arguments[0]
                        : (int)call->arguments[0] == P_PID ? (pid_t)call->arguments[1]
                                                           : 0;
    return (Wait){OBJECT_CHILD, .cancellable = true, .child = MAX(child, 0)};
}

char *wait_describe_call(pid_t tid, const ProcCall *call)
{
    const KernelCall *known = kernel_call(call);
    if (call->state != CALL_BLOCKED)
        return g_strdup("a page fault");
    if (call->number == SYS_restart_syscall)
        return g_strdup("a timed sleep");
    if (!known)
        return g_strdup_printf("system call %d", call->number);
    const char *name = known->name + (g_str_has_prefix(known->name, "rt_") ? strlen("rt_") : 0);
    if (!known->on_descriptor)
        return g_strdup_printf("%s()", name);
    const int fd = (int)call->arguments[0];
    g_autofree char *file = tid ? proc_link("%d/fd/%d", tid, fd) : NULL;
    if (!file)
        return g_strdup_printf("%s() on descriptor %d", name, fd);
    return g_strdup_printf("%s() on %s", name,
                           g_str_has_prefix(file, "socket:") ? "a socket" : file);
}
