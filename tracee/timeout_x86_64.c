#include "tracee/timeout.h"

#include "tracee/live.h"
#include "tracee/transfer.h"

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

typedef struct {
    uint64_t switches; /* the thread's count, which tells this sleep from the next */
    ProcCall call;
    int64_t since_us;
} Sleep;

static GHashTable *sleepers;

static GHashTable *known_sleeps(void)
{
    if (!sleepers)
        sleepers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return sleepers;
}

/* A sighting is of the wrong call if that sleep ended by itself and a signal caught the next call
 * in the microsecond before it slept. The timeout then comes early, which only an event loop takes
 * in its stride. A call that unblocks signals is often caught so. */
bool timeout_may_count_from_sighting(const ProcCall *call)
{
    enum { TIMEOUT = 3, MASK = 4 };
    if (call->state != CALL_BLOCKED || (call->number != SYS_epoll_wait && call->arguments[MASK]))
        return false;
    if (call->number == SYS_epoll_pwait2)
        return call->arguments[TIMEOUT] != 0;
    return (call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait) &&
           (int32_t)call->arguments[TIMEOUT] > 0;
}

void timeout_note_sleep(pid_t tid, const ProcCall *call, const ProcStatus *status, int64_t now_us)
{
    const Sleep *known = g_hash_table_lookup(known_sleeps(), GINT_TO_POINTER(tid));
    const Sleep sleep = {status->switches, *call, now_us};
    if (status->state == 'S' && !(known && known->switches == sleep.switches))
        g_hash_table_insert(known_sleeps(), GINT_TO_POINTER(tid), g_memdup2(&sleep, sizeof sleep));
}

/* The stop that woke it counts as one more switch. */
int64_t timeout_time_slept(pid_t tid, const MachineState *machine)
{
    const Sleep *known = g_hash_table_lookup(known_sleeps(), GINT_TO_POINTER(tid));
    const ProcCall call = proc_call(tid);
    ProcStatus status;
    return known && (uint64_t)known->call.number == machine->orig_rax &&
                   proc_same_call(&known->call, &call) && proc_status(tid, &status) &&
                   status.switches == known->switches + 1
               ? g_get_monotonic_time() - known->since_us
               : 0;
}

const FragileCall *timeout_fragile_call(const MachineState *machine)
{
    for (size_t i = 0; (int64_t)machine->rax == -EINTR && i < G_N_ELEMENTS(fragile_calls); i++)
        if ((uint64_t)fragile_calls[i].number == machine->orig_rax)
            return &fragile_calls[i];
    return NULL;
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
    for (size_t i = 0; i < G_N_ELEMENTS(fragile_calls); i++)
        if (fragile_calls[i].number == number)
            return fragile_calls[i].form == MILLISECONDS || fragile_calls[i].form == TIMESPEC;
    return false;
}

void timeout_forget(pid_t tid)
{
    g_hash_table_remove(known_sleeps(), GINT_TO_POINTER(tid));
}
