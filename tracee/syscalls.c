#include "tracee/syscalls.h"

#include <sys/syscall.h>

#define CALL(call, ...)                                                                            \
    {                                                                                              \
#call, __VA_ARGS__, .number = SYS_##call                                                   \
    }

enum { ON_SOCKET = ON_DESCRIPTOR | FAILS_IF_SOCKET_IS_TIMED };

static const Syscall syscalls[] = {
    CALL(read, ON_SOCKET, OBJECT_PIPE, MODE_READ),
    CALL(readv, ON_SOCKET, OBJECT_PIPE, MODE_READ),
    CALL(write, ON_SOCKET | MAY_WRITE_SHORT, OBJECT_PIPE, MODE_WRITE),
    CALL(writev, ON_SOCKET | MAY_WRITE_SHORT, OBJECT_PIPE, MODE_WRITE),
    CALL(flock, ON_DESCRIPTOR | RESTARTS_UNSEEN, OBJECT_FILE_LOCK, MODE_WRITE),
    CALL(fcntl, ON_DESCRIPTOR, OBJECT_FILE_LOCK, MODE_WRITE),
    CALL(wait4, RESTARTS_UNSEEN, OBJECT_CHILD),
    CALL(waitid, RESTARTS_UNSEEN, OBJECT_CHILD),
    CALL(sendto, ON_SOCKET | MAY_WRITE_SHORT, OBJECT_SOCKET, MODE_WRITE),
    CALL(sendmsg, ON_SOCKET | MAY_WRITE_SHORT, OBJECT_SOCKET, MODE_WRITE),
    CALL(sendmmsg, ON_SOCKET | MAY_WRITE_SHORT, OBJECT_SOCKET, MODE_WRITE),
    CALL(splice, ON_DESCRIPTOR | MAY_WRITE_SHORT),
    CALL(sendfile, ON_DESCRIPTOR | MAY_WRITE_SHORT),
    CALL(recvfrom, ON_SOCKET),
    CALL(recvmsg, ON_SOCKET),
    CALL(recvmmsg, ON_SOCKET),
    CALL(accept, ON_SOCKET),
    CALL(accept4, ON_SOCKET),
    CALL(connect, ON_SOCKET),
    CALL(pread64, ON_DESCRIPTOR),
    CALL(pwrite64, ON_DESCRIPTOR),
    CALL(fsync, ON_DESCRIPTOR),
    CALL(fdatasync, ON_DESCRIPTOR),
    CALL(ioctl, ON_DESCRIPTOR),
    CALL(futex, RESTARTS_UNSEEN),
    CALL(futex_waitv, RESTARTS_UNSEEN),
    CALL(poll, RESTARTS_UNSEEN),
    CALL(ppoll, RESTARTS_UNSEEN),
    CALL(select, RESTARTS_UNSEEN),
    CALL(pselect6, RESTARTS_UNSEEN),
    CALL(nanosleep, RESTARTS_UNSEEN),
    CALL(clock_nanosleep, RESTARTS_UNSEEN),
    CALL(pause, RESTARTS_UNSEEN),
    CALL(rt_sigsuspend, RESTARTS_UNSEEN),
    CALL(restart_syscall, RESTARTS_UNSEEN),
    CALL(epoll_wait, FAILS_AT_STOP),
    CALL(epoll_pwait, FAILS_AT_STOP),
    CALL(epoll_pwait2, FAILS_AT_STOP),
    CALL(rt_sigtimedwait, FAILS_AT_STOP),
    CALL(open, 0),
    CALL(creat, 0),
    CALL(openat, 0),
    CALL(openat2, 0),
    CALL(semop, FAILS_AT_STOP),
    CALL(semtimedop, FAILS_AT_STOP),
    CALL(msgrcv, 0),
    CALL(msgsnd, 0),
    CALL(mq_timedreceive, 0),
    CALL(mq_timedsend, 0),
    CALL(io_getevents, FAILS_AT_STOP),
    CALL(io_uring_enter, FAILS_AT_STOP),
    CALL(vfork, 0),
    CALL(clone, 0),
    CALL(clone3, 0),
    CALL(sched_yield, 0),
};

const Syscall *syscall_in(const ProcCall *call)
{
    for (size_t i = 0; call->state == CALL_BLOCKED && i < G_N_ELEMENTS(syscalls); i++)
        if (syscalls[i].number == call->number)
            return &syscalls[i];
    return NULL;
}
