#include "tracee/ptrace/timeout.h"

#include "tracee/live.h"
#include "tracee/ptrace/transfer.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

typedef enum { UNTIMED, MILLISECONDS, TIMESPEC, RECEIVE_OPTION, SEND_OPTION } TimeoutForm;

struct FragileCall {
    int number;
    TimeoutForm form;
    int result_when_due;
    int timeout_argument;
};

/* The calls on a descriptor fail early only on a socket that has a timeout. */
static const FragileCall fragile_calls[] = {
    {SYS_epoll_wait, MILLISECONDS, 0, 3},
    {SYS_epoll_pwait, MILLISECONDS, 0, 3},
    {SYS_epoll_pwait2, TIMESPEC, 0, 3},
    {SYS_rt_sigtimedwait, TIMESPEC, -EAGAIN, 2},
    {SYS_semtimedop, TIMESPEC, -EAGAIN, 3},
    {SYS_io_getevents, TIMESPEC, 0, 4},
    {SYS_semop, UNTIMED, 0, 0},
    {SYS_io_uring_enter, UNTIMED, 0, 0},
    {SYS_read, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_readv, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_recvfrom, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_recvmsg, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_recvmmsg, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_accept, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_accept4, RECEIVE_OPTION, -EAGAIN, 0},
    {SYS_write, SEND_OPTION, -EAGAIN, 0},
    {SYS_writev, SEND_OPTION, -EAGAIN, 0},
    {SYS_sendto, SEND_OPTION, -EAGAIN, 0},
    {SYS_sendmsg, SEND_OPTION, -EAGAIN, 0},
    {SYS_connect, SEND_OPTION, -EINPROGRESS, 0},
};

static const FragileCall *find_call(uint64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fragile_calls); i++)
        if ((uint64_t)fragile_calls[i].number == number)
            return &fragile_calls[i];
    return NULL;
}

const FragileCall *timeout_fragile_call(const MachineState *machine)
{
    return (int64_t)machine->rax == -EINTR ? find_call(machine->orig_rax) : NULL;
}

int64_t timeout_deadline(pid_t tid, const FragileCall *call, const MachineState *machine)
{
    const uint64_t arguments[] = {machine->rdi, machine->rsi, machine->rdx, machine->r10,
                                  machine->r8};
    const uint64_t timeout = arguments[call->timeout_argument];
    const int64_t now = g_get_monotonic_time();
    if (call->form == UNTIMED)
        return 0;
    if (call->form == MILLISECONDS)
        return (int32_t)timeout < 0 ? 0 : now + (int32_t)timeout * 1000LL;
    if (call->form != TIMESPEC) {
        const int64_t span = transfer_socket_timeout(
            tid, (int)timeout, call->form == SEND_OPTION ? SO_SNDTIMEO : SO_RCVTIMEO);
        return span ? now + span : 0;
    }
    g_autoptr(Target) target = live_target_new(tid);
    struct timespec span;
    if (!target_read(target, address_of(timeout), &span, sizeof span) || span.tv_sec > INT32_MAX)
        return 0;
    return now + span.tv_sec * G_USEC_PER_SEC + span.tv_nsec / 1000 + 1;
}

int64_t timeout_result_when_due(const FragileCall *call)
{
    return call->result_when_due;
}

bool timeout_is_argument_of(int number)
{
    const FragileCall *call = find_call((uint64_t)number);
    return call && (call->form == MILLISECONDS || call->form == TIMESPEC);
}
