#include "tracee/restart.h"

#include "tracee/live.h"
#include "tracee/transfer.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that is to be restarted. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_FROM_BLOCK = 516 };
enum { SYSCALL_INSTRUCTION_SIZE = 2 };

typedef enum { UNTIMED, MILLISECONDS, TIMESPEC, RECEIVE_OPTION, SEND_OPTION } TimeoutForm;

typedef struct {
    int number;
    TimeoutForm form;
    int result_when_due;
    int timeout_argument;
} FragileCall;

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

typedef enum { PHASE_ARMED, PHASE_INSIDE, PHASE_RETURNED } Phase;

/* A restarted call that is followed until it returns. */
typedef struct {
    Phase phase;
    MachineState cut; /* as the call came back before it was restarted */
    int64_t deadline_us;
    bool is_transfer;
    bool overruns; /* left alone, it would outlast the deadline */
    bool failed;   /* the rest of the transfer cannot be done, so its count so far stands */
} Followed;

typedef struct {
    uint64_t sleeps; /* the thread's count, which tells this sleep from the next */
    Address sp;
    int64_t since_us;
} Sleep;

static GHashTable *followed, *sleepers;
static bool following = true;

static GHashTable *followed_calls(void)
{
    if (!followed)
        followed = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return followed;
}

static GHashTable *known_sleeps(void)
{
    if (!sleepers)
        sleepers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return sleepers;
}

bool restart_may_reset_timeout(const ProcCall *call)
{
    for (size_t i = 0; call->state == CALL_BLOCKED && i < G_N_ELEMENTS(fragile_calls); i++) {
        const FragileCall *fragile = &fragile_calls[i];
        const uint64_t timeout = call->arguments[fragile->timeout_argument];
        if (fragile->number == call->number)
            return fragile->form == MILLISECONDS ? (int32_t)timeout > 0
                   : fragile->form == TIMESPEC   ? timeout != 0
                                                 : fragile->form != UNTIMED;
    }
    return false;
}

void restart_note_sleep(pid_t tid, const ProcCall *call, const ProcStatus *status, int64_t now_us)
{
    const Sleep *known = g_hash_table_lookup(known_sleeps(), GINT_TO_POINTER(tid));
    const Sleep sleep = {status->sleeps, call->sp, now_us};
    if (status->state == 'S' && !(known && known->sleeps == sleep.sleeps))
        g_hash_table_insert(known_sleeps(), GINT_TO_POINTER(tid), g_memdup2(&sleep, sizeof sleep));
}

/* How long it had slept at least, when a stop, which counts as one more sleep, woke it. */
static int64_t time_slept(pid_t tid, const MachineState *machine)
{
    const Sleep *known = g_hash_table_lookup(known_sleeps(), GINT_TO_POINTER(tid));
    ProcStatus status;
    return known && known->sp == address_of(machine->rsp) && proc_status(tid, &status) &&
                   status.sleeps == known->sleeps + 1
               ? g_get_monotonic_time() - known->since_us
               : 0;
}

static const FragileCall *fragile_call(const MachineState *machine)
{
    for (size_t i = 0; (int64_t)machine->rax == -EINTR && i < G_N_ELEMENTS(fragile_calls); i++)
        if ((uint64_t)fragile_calls[i].number == machine->orig_rax)
            return &fragile_calls[i];
    return NULL;
}

static int64_t deadline_of(pid_t tid, const FragileCall *call, const MachineState *machine)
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

static bool goes_unnoticed(const Stop *stop)
{
    const SignalSet ignored_by_default =
        signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
    ProcStatus status;
    if (stop->kind != STOP_SIGNAL || stop->signo == 0)
        return true;
    return proc_status(stop->tid, &status) &&
           (status.ignored | (ignored_by_default & ~status.caught)) & signal_bit(stop->signo);
}

/* Shows the thread its transfer as one call that has got this far. */
static void total_up(pid_t tid, Followed *call, MachineState *machine)
{
    const int64_t result = (int64_t)machine->rax;
    const bool began = call->phase == PHASE_INSIDE;
    call->failed =
        !began || result == 0 || (result < 0 && -result < RESTART_FIRST && result != -EINTR);
    *machine = call->cut;
    machine->rax += began && result > 0 ? (uint64_t)result : 0;
    if (!began)
        machine->orig_rax = (uint64_t)-1; /* skips the rest */
    trace_set_machine(tid, machine);
}

static bool at_syscall_stop(pid_t tid, Followed *call, bool may_follow)
{
    MachineState machine;
    if (call->phase == PHASE_RETURNED || !trace_get_machine(tid, &machine))
        return false;
    if (call->phase == PHASE_ARMED && may_follow) {
        call->phase = PHASE_INSIDE;
        return true;
    }
    if (call->is_transfer)
        total_up(tid, call, &machine);
    call->phase = PHASE_RETURNED;
    MachineState rest;
    if (call->is_transfer ? !transfer_rest(tid, &machine, &rest) : !fragile_call(&machine))
        return false;
    /* It was cut again. This stop has swallowed our interrupt, if that was the cause, and only from
     * a stop on the signal path is a call restarted. */
    if (!call->is_transfer) {
        call->phase = PHASE_ARMED;
        call->cut = machine;
        machine.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        trace_set_machine(tid, &machine);
    }
    trace_request(PTRACE_INTERRUPT, tid, 0);
    return may_follow;
}

static bool restart_call(const Stop *stop, MachineState *machine, Followed *earlier,
                         bool may_follow)
{
    const FragileCall *fragile = fragile_call(machine);
    MachineState rest;
    const bool is_transfer = may_follow && transfer_rest(stop->tid, machine, &rest);
    if ((!fragile && !is_transfer) || !goes_unnoticed(stop))
        return false;
    Followed call = {PHASE_ARMED, *machine, .is_transfer = is_transfer,
                     .overruns = earlier != NULL};
    if (fragile && earlier) {
        call.deadline_us = earlier->deadline_us;
    } else if (fragile && (call.deadline_us = deadline_of(stop->tid, fragile, machine))) {
        const int64_t slept = time_slept(stop->tid, machine);
        call.deadline_us -= slept;
        call.overruns = slept > 0;
    }
    const bool due = call.deadline_us && call.deadline_us <= g_get_monotonic_time();
    if (is_transfer)
        *machine = rest;
    machine->rax = (uint64_t)(due ? fragile->result_when_due : -RESTART_UNLESS_HANDLED);
    trace_set_machine(stop->tid, machine);
    /* Our own stops are too rare to put a young timeout off for long. */
    const bool may_recur = call.deadline_us && (call.overruns || stop->kind == STOP_SIGNAL);
    if (due || !may_follow || !(is_transfer || may_recur))
        return false;
    g_hash_table_insert(followed_calls(), GINT_TO_POINTER(stop->tid),
                        g_memdup2(&call, sizeof call));
    return true;
}

static bool repair(const Stop *stop, bool may_follow)
{
    Followed *call = g_hash_table_lookup(followed_calls(), GINT_TO_POINTER(stop->tid));
    MachineState machine;
    if (stop->kind == STOP_SYSCALL)
        return call && at_syscall_stop(stop->tid, call, may_follow);
    if ((stop->kind != STOP_SIGNAL && stop->kind != STOP_INTERRUPT && stop->kind != STOP_GROUP) ||
        !trace_get_machine(stop->tid, &machine) || machine.cs != USER_CODE_SEGMENT)
        return false;
    if (call && call->failed)
        return may_follow;
    /* Stopped again before the restart began: take it back, as a handler may run now. */
    if (call && call->phase == PHASE_ARMED) {
        machine = call->cut;
        trace_set_machine(stop->tid, &machine);
    }
    return stop->kind != STOP_GROUP && restart_call(stop, &machine, call, may_follow);
}

bool restart_repair(const Stop *stop, bool may_follow)
{
    const bool follow = repair(stop, may_follow && following);
    if (!follow)
        g_hash_table_remove(followed_calls(), GINT_TO_POINTER(stop->tid));
    return follow;
}

void restart_mend_early(const Stop *stop)
{
    if (!g_hash_table_contains(followed_calls(), GINT_TO_POINTER(stop->tid)))
        repair(stop, false);
}

void restart_forget(pid_t tid)
{
    g_hash_table_remove(followed_calls(), GINT_TO_POINTER(tid));
    g_hash_table_remove(known_sleeps(), GINT_TO_POINTER(tid));
}

void restart_allow_following(bool allowed)
{
    following = allowed;
}

int64_t restart_expire(int64_t now_us)
{
    int64_t next = INT64_MAX;
    GHashTableIter each;
    g_hash_table_iter_init(&each, followed_calls());
    for (gpointer tid, value; g_hash_table_iter_next(&each, &tid, &value);) {
        const Followed *call = value;
        if (!call->overruns)
            continue;
        if (call->deadline_us > now_us)
            next = MIN(next, call->deadline_us);
        else if (call->deadline_us && call->phase == PHASE_INSIDE)
            trace_request(PTRACE_INTERRUPT, GPOINTER_TO_INT(tid), 0);
    }
    return next;
}

GArray *restart_followed(void)
{
    GArray *tids = g_array_new(false, false, sizeof(pid_t));
    GHashTableIter each;
    g_hash_table_iter_init(&each, followed_calls());
    for (gpointer key; g_hash_table_iter_next(&each, &key, NULL);) {
        const pid_t tid = GPOINTER_TO_INT(key);
        g_array_append_val(tids, tid);
    }
    return tids;
}

static bool is_seamless(int syscall_number)
{
    static const int seamless[] = {
        SYS_futex,     SYS_poll,  SYS_ppoll,           SYS_select,        SYS_pselect6,
        SYS_nanosleep, SYS_wait4, SYS_waitid,          SYS_rt_sigsuspend, SYS_clock_nanosleep,
        SYS_pause,     SYS_flock, SYS_restart_syscall,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(seamless); i++)
        if (seamless[i] == syscall_number)
            return true;
    return false;
}

StopCost restart_cost(const ProcCall *call)
{
    static const int writes[] = {SYS_write,   SYS_writev, SYS_sendto,
                                 SYS_sendmsg, SYS_splice, SYS_sendfile};
    if (call->state != CALL_BLOCKED)
        return call->state == CALL_RUNNING ? COST_IF_IN_CALL : COST_HARM;
    for (size_t i = 0; i < G_N_ELEMENTS(writes); i++)
        if (writes[i] == call->number)
            return COST_HARM;
    if ((call->number == SYS_recvfrom && call->arguments[3] & MSG_WAITALL) ||
        (call->number == SYS_recvmsg && call->arguments[2] & MSG_WAITALL))
        return COST_HARM;
    if (is_seamless(call->number))
        return COST_NONE;
    for (size_t i = 0; i < G_N_ELEMENTS(fragile_calls); i++)
        if (fragile_calls[i].number == call->number &&
            (fragile_calls[i].form == MILLISECONDS || fragile_calls[i].form == TIMESPEC))
            return COST_TIMEOUT;
    return COST_IF_TIMED;
}

MachineState restart_as_resumed(const MachineState *stopped)
{
    MachineState resumed = *stopped;
    const int64_t code = -(int64_t)stopped->rax;
    if ((int64_t)stopped->orig_rax >= 0 && code >= RESTART_FIRST && code <= RESTART_FROM_BLOCK) {
        resumed.rax = code == RESTART_FROM_BLOCK ? SYS_restart_syscall : stopped->orig_rax;
        resumed.rip -= SYSCALL_INSTRUCTION_SIZE;
    }
    return resumed;
}
