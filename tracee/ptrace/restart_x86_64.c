#include "tracee/ptrace/restart.h"

#include "tracee/ptrace/timeout.h"
#include "tracee/ptrace/transfer.h"
#include "tracee/syscalls.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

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

static GHashTable *followed;
static bool following = true;

static GHashTable *followed_calls(void)
{
    if (!followed)
        followed = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return followed;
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
    machine_write(tid, machine);
}

static bool at_syscall_stop(pid_t tid, Followed *call, bool may_follow)
{
    MachineState machine;
    if (call->phase == PHASE_RETURNED || !machine_read(tid, &machine))
        return false;
    if (call->phase == PHASE_ARMED && may_follow) {
        call->phase = PHASE_INSIDE;
        return true;
    }
    if (call->is_transfer)
        total_up(tid, call, &machine);
    call->phase = PHASE_RETURNED;
    MachineState rest;
    if (call->is_transfer ? !transfer_rest(tid, &machine, &rest) : !timeout_fragile_call(&machine))
        return false;
    /* It was cut again. This stop has swallowed our interrupt, if that was the cause, and only from
     * a stop on the signal path is a call restarted. */
    if (!call->is_transfer) {
        call->phase = PHASE_ARMED;
        call->cut = machine;
        machine.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        machine_write(tid, &machine);
    }
    trace_request(PTRACE_INTERRUPT, tid, 0);
    return may_follow;
}

static bool restart_call(const Stop *stop, MachineState *machine, Followed *earlier,
                         bool may_follow)
{
    const FragileCall *fragile = timeout_fragile_call(machine);
    MachineState rest;
    const bool is_transfer = may_follow && transfer_rest(stop->tid, machine, &rest);
    if ((!fragile && !is_transfer) || !goes_unnoticed(stop))
        return false;
    Followed call = {PHASE_ARMED, *machine, .is_transfer = is_transfer,
                     .overruns = earlier != NULL};
    if (fragile && earlier) {
        call.deadline_us = earlier->deadline_us;
    } else if (fragile && (call.deadline_us = timeout_deadline(stop->tid, fragile, machine))) {
        call.deadline_us -= stop->in_call_for_us;
        call.overruns = stop->in_call_for_us > 0;
    }
    const bool due = call.deadline_us && call.deadline_us <= g_get_monotonic_time();
    if (is_transfer)
        *machine = rest;
    machine->rax = (uint64_t)(due ? timeout_result_when_due(fragile) : -RESTART_UNLESS_HANDLED);
    machine_write(stop->tid, machine);
    /* Our own stops are too rare to put a timeout off for long. */
    const bool may_recur = call.deadline_us && (earlier || stop->kind == STOP_SIGNAL);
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
        !machine_read(stop->tid, &machine) || !machine_is_native(&machine))
        return false;
    if (call && call->failed)
        return may_follow;
    /* Stopped again before the restart began: take it back, as a handler may run now. */
    if (call && call->phase == PHASE_ARMED) {
        machine = call->cut;
        machine_write(stop->tid, &machine);
    }
    return stop->kind != STOP_GROUP && restart_call(stop, &machine, call, may_follow);
}

bool restart_repair(const Stop *stop, bool may_follow)
{
    const bool follow = repair(stop, may_follow && following);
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

StopCost restart_cost(const ProcCall *call)
{
    const Syscall *known = syscall_in(call);
    if (call->state != CALL_BLOCKED)
        return call->state == CALL_RUNNING ? COST_IF_IN_CALL : COST_HARM;
    if (known && known->flags & MAY_WRITE_SHORT)
        return COST_HARM;
    if ((call->number == SYS_recvfrom && call->arguments[3] & MSG_WAITALL) ||
        (call->number == SYS_recvmsg && call->arguments[2] & MSG_WAITALL))
        return COST_HARM;
    if (known && known->flags & RESTARTS_UNSEEN)
        return COST_NONE;
    return timeout_is_argument_of(call->number) ? COST_TIMEOUT : COST_IF_TIMED;
}
