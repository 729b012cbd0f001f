#include "tracee/restart.h"

#include "tracee/live.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The kernel's own results for a call that is to be restarted. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_FROM_BLOCK = 516 };
enum { SYSCALL_INSTRUCTION_SIZE = 2, NO_TIMEOUT = -1 };

typedef struct {
    int number;
    int timeout_argument;
    bool in_milliseconds; /* else a pointer to a timespec */
    int result_when_due;
} FragileCall;

static const FragileCall fragile_calls[] = {
    {SYS_epoll_wait, 3, true, 0},
    {SYS_epoll_pwait, 3, true, 0},
    {SYS_epoll_pwait2, 3, false, 0},
    {SYS_rt_sigtimedwait, 2, false, -EAGAIN},
    {SYS_semtimedop, 3, false, -EAGAIN},
    {SYS_io_getevents, 4, false, 0},
#define UNTIMED(name)                                                                              \
    {                                                                                              \
        SYS_##name, NO_TIMEOUT, false, 0                                                           \
    }
    UNTIMED(semop),
    UNTIMED(io_uring_enter),
    /* These fail early only on a socket that has a timeout. */
    UNTIMED(read),
    UNTIMED(readv),
    UNTIMED(recvfrom),
    UNTIMED(recvmsg),
    UNTIMED(recvmmsg),
    UNTIMED(write),
    UNTIMED(writev),
    UNTIMED(sendto),
    UNTIMED(sendmsg),
    UNTIMED(accept),
    UNTIMED(accept4),
    UNTIMED(connect),
};

typedef enum { PHASE_ARMED, PHASE_INSIDE, PHASE_RETURNED } Phase;

/* A restarted call that is followed until it returns. */
typedef struct {
    Phase phase;
    MachineState cut; /* as the call came back before it was restarted */
    int64_t deadline_us;
    bool is_write;
    bool overruns; /* it was restarted more than once, so it would outlast the deadline */
    bool failed;   /* the rest of the write cannot be done, so its count so far stands */
} Followed;

static GHashTable *followed;
static Following following = FOLLOW_TIMEOUTS;

static GHashTable *followed_calls(void)
{
    if (!followed)
        followed = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return followed;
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
    if (call->timeout_argument == NO_TIMEOUT)
        return 0;
    const uint64_t timeout = arguments[call->timeout_argument];
    const int64_t now = g_get_monotonic_time();
    if (call->in_milliseconds)
        return (int32_t)timeout < 0 ? 0 : now + (int32_t)timeout * 1000LL;
    g_autoptr(Target) target = live_target_new(tid);
    struct timespec span;
    if (!target_read(target, address_of(timeout), &span, sizeof span) || span.tv_sec > INT32_MAX)
        return 0;
    return now + span.tv_sec * G_USEC_PER_SEC + span.tv_nsec / 1000 + 1;
}

static bool looks_like_cut_write(const MachineState *machine)
{
    const bool blocking_call = machine->orig_rax == SYS_write ||
                               (machine->orig_rax == SYS_sendto && !(machine->r10 & MSG_DONTWAIT));
    return following == FOLLOW_WRITES_TOO && blocking_call && (int64_t)machine->rax > 0 &&
           machine->rax < machine->rdx;
}

/* Only a signal makes a blocking pipe, socket or terminal take part of a write. */
static bool takes_whole_writes(pid_t tid, int fd)
{
    g_autofree char *info = proc_read("%d/fdinfo/%d", tid, fd);
    g_autofree char *link = proc_link("%d/fd/%d", tid, fd);
    const char *flags = info ? strstr(info, "flags:") : NULL;
    return flags && link && !(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK) &&
           (link[0] != '/' || g_str_has_prefix(link, "/dev/pts/"));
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

/* Shows the thread its write as one call that has got this far. */
static void total_up_write(pid_t tid, const Followed *call, MachineState *machine)
{
    const bool progressed = call->phase == PHASE_INSIDE && (int64_t)machine->rax > 0;
    machine->rax = call->cut.rax + (progressed ? machine->rax : 0);
    machine->rsi = call->cut.rsi;
    machine->rdx = call->cut.rdx;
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
    if (call->is_write && call->phase == PHASE_ARMED)
        machine.orig_rax = (uint64_t)-1; /* skips the rest of the write */
    call->failed = call->is_write && (int64_t)machine.rax < 0 &&
                   -(int64_t)machine.rax < RESTART_FIRST && (int64_t)machine.rax != -EINTR;
    if (call->is_write)
        total_up_write(tid, call, &machine);
    call->phase = PHASE_RETURNED;
    if (!fragile_call(&machine) && !looks_like_cut_write(&machine))
        return false;
    /* It was cut again. This stop has swallowed our interrupt, if that was the cause, and only from
     * a stop on the signal path is a call restarted. */
    if (!call->is_write) {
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
    const bool is_write = may_follow && looks_like_cut_write(machine);
    if ((!fragile && !is_write) || !goes_unnoticed(stop) ||
        (is_write && !takes_whole_writes(stop->tid, (int)machine->rdi)))
        return false;
    Followed call = {PHASE_ARMED, *machine, .is_write = is_write, .overruns = earlier != NULL};
    if (fragile)
        call.deadline_us =
            earlier ? earlier->deadline_us : deadline_of(stop->tid, fragile, machine);
    const bool due = call.deadline_us && call.deadline_us <= g_get_monotonic_time();
    if (is_write) {
        machine->rsi += machine->rax;
        machine->rdx -= machine->rax;
    }
    machine->rax = (uint64_t)(due ? fragile->result_when_due : -RESTART_UNLESS_HANDLED);
    trace_set_machine(stop->tid, machine);
    /* Our own stops are too rare to put a timeout off for long. */
    const bool may_recur = call.deadline_us && (earlier || stop->kind == STOP_SIGNAL);
    if (due || !may_follow || !(is_write || may_recur))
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
    const bool follow = repair(stop, may_follow && following != FOLLOW_NOTHING);
    if (!follow)
        restart_forget(stop->tid);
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
}

void restart_set_following(Following chosen)
{
    following = chosen;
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
    if (is_seamless(call->number))
        return COST_NONE;
    for (size_t i = 0; i < G_N_ELEMENTS(fragile_calls); i++)
        if (fragile_calls[i].number == call->number &&
            fragile_calls[i].timeout_argument != NO_TIMEOUT)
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
