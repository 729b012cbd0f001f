/* What the recorder does about each hooked call. */
#pragma once

#include "breakpoints/recorder/holds.h"

#include <linux/errno.h>
#include <linux/prctl.h>
#include <sys/syscall.h>

enum { BUSY_MARK = 0x646c7761, BUSY_REACH = 64 << 10, REALTIME_CLOCK = 0 };

static inline Address argument(const Call *call, int index)
{
    return address_of(call->arguments[index]);
}

static inline void tell_sync(const Roots *roots, ThreadState *thread, EventType type, Op op,
                             Address object)
{
    if (roots->every_event)
        EMIT(roots, thread, type, op, 0, address_value(object));
}

static inline void tell_misuse(const Roots *roots, ThreadState *thread, const Call *call,
                               Misuse misuse)
{
    const Address lock = argument(call, 0);
    const Op op = (Op)call->op;
    const uint64_t tag = ensure_tag(roots, thread, op, lock);
    const uint64_t key = hash_pair(address_value(lock) + misuse, tag);
    if (is_seen(thread, key))
        return;
    const uint64_t stack = tell_stack(roots, thread, call, RECORDED_FRAMES);
    roots->process->told_misuse = true;
    EMIT(roots, thread, EVENT_MISUSE, op | lock_traits(op, lock), misuse, address_value(lock), tag,
         0, stack);
    mark_seen(thread, key);
}

static inline void retire(const Roots *roots, ThreadState *thread, Op op, Address lock)
{
    /* Only what the supervisor may have heard of needs to be ended. */
    if (!are_orders_off(roots) || op & OP_UNTAGGED || roots->every_event ||
        roots->process->told_misuse)
        EMIT(roots, thread, EVENT_RETIRE, op, 0, address_value(lock));
    if (op & OP_UNTAGGED)
        __atomic_add_fetch(generation_of(roots, lock), 1, __ATOMIC_RELAXED);
}

/* That lock may have been a gate around all that the thread has told of so far. */
static inline void tell_unseen_hold(const Roots *roots, ThreadState *thread, Address lock)
{
    if (roots->saw_start)
        return;
    EMIT(roots, thread, EVENT_UNSEEN_HOLD, 0, 0, address_value(lock));
    start_epoch(thread->base, thread->top);
}

static inline void unlock_unheld(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address lock = argument(call, 0);
    tell_unseen_hold(roots, thread, lock);
    if (op_kind(op) == OBJECT_SPINLOCK) {
        /* glibc's pthread_spin_init is the same code as its pthread_spin_unlock. */
        retire(roots, thread, op | OP_UNTAGGED, lock);
    } else if (op_kind(op) == OBJECT_RWLOCK) {
        if (roots->saw_start && lock_is_held(op, lock))
            tell_misuse(roots, thread, call, MISUSE_FOREIGN_UNLOCK);
    } else if (op_kind(op) == OBJECT_MUTEX &&
               !(lock_traits(op, lock) & (OP_RECURSIVE | OP_ERRORCHECK))) {
        const uint32_t owner = lock_owner(op, lock);
        if (!lock_is_held(op, lock))
            tell_misuse(roots, thread, call, MISUSE_FREE_UNLOCK);
        else if (owner ? !is_own_id(thread, owner) : roots->saw_start)
            tell_misuse(roots, thread, call, MISUSE_FOREIGN_UNLOCK);
    }
}

static inline void on_unlock(const Roots *roots, ThreadState *thread, const Call *call)
{
    HoldEntry *hold = find_hold(thread, argument(call, 0));
    tell_sync(roots, thread, EVENT_RELEASE, hold ? hold->op : (Op)call->op, argument(call, 0));
    if (hold)
        remove_hold(thread, hold);
    else
        unlock_unheld(roots, thread, call);
}

static inline void on_destroy(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address lock = argument(call, 0);
    if (!lock_tag(roots, type_of(op), lock))
        return;
    if (op_kind(op) == OBJECT_MUTEX && lock_is_held(op, lock))
        tell_misuse(roots, thread, call, MISUSE_HELD_DESTROY);
    else
        retire(roots, thread, op | lock_traits(op, lock), lock);
}

/* glibc lets go of the mutex and takes it back without passing a hook. */
static inline void on_cond_wait(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = OP(ACTION_LOCK, op_type_number((Op)call->op), MODE_EXCLUSIVE, MANNER_BLOCKING);
    const Address mutex = argument(call, 1);
    HoldEntry *hold = find_hold(thread, mutex);
    tell_sync(roots, thread, EVENT_RELEASE, op, mutex);
    if (hold != thread->base + 1 || hold != thread->top || hold->op & OP_ACROSS_CREATE) {
        if (hold)
            remove_hold(thread, hold);
        else
            tell_unseen_hold(roots, thread, mutex);
        acquire(roots, thread, call, op, mutex);
    }
    tell_sync(roots, thread, EVENT_ACQUIRE, op, mutex);
}

static inline void on_once(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address once = argument(call, 0);
    if (!once_is_done(op, once)) {
        if (!lock_is_held(op, once))
            retire(roots, thread, op | OP_UNTAGGED, once);
        HoldEntry *hold = acquire(roots, thread, call, op, once);
        if (hold) {
            hold->once_sp = call->sp;
            hold->once_return = load32(call->sp, 0);
        }
        tell_sync(roots, thread, EVENT_RELEASE, op, once);
    }
    tell_sync(roots, thread, EVENT_ACQUIRE, op, once);
}

static inline void on_barrier(const Roots *roots, ThreadState *thread, const Call *call)
{
    const LockType *type = type_of((Op)call->op);
    EMIT(roots, thread, EVENT_BARRIER, (Op)call->op,
         lock_field(lock_words(type, argument(call, 0)), type->capacity), call->arguments[0]);
    start_epoch(thread->base, thread->top);
}

/* `fraction` is how many of its second word make a microsecond. */
static inline uint64_t load_duration(Address time, uint64_t fraction)
{
    return load64(time, 0) * 1000000 + (load64(time, 8) + fraction - 1) / fraction;
}

static inline void on_join(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const bool clocked = op_action(op) == ACTION_CLOCK_JOIN;
    const Address deadline = op_manner(op) == MANNER_TIMED ? argument(call, 2 + clocked) : NULL;
    EMIT(roots, thread, EVENT_JOIN, op, 0, call->arguments[0],
         clocked ? (uint32_t)call->arguments[2] : REALTIME_CLOCK,
         deadline ? load_duration(deadline, 1000) + 1 : 0);
    start_epoch(thread->base, thread->top);
}

static inline void on_timer(const Roots *roots, ThreadState *thread, const Call *call)
{
    enum { REAL_TIMER = 0, ABSOLUTE = 1, FIRST_EXPIRY = 16 };
    const Op op = (Op)call->op;
    const uint32_t first = (uint32_t)call->arguments[0];
    const bool is_posix = op_action(op) == ACTION_TIMER_SETTIME;
    const Address setting = argument(call, is_posix ? 2 : 1);
    const uint64_t fraction = is_posix ? 1000 : 1;
    if (op_action(op) == ACTION_ALARM) {
        EMIT(roots, thread, EVENT_TIMER, op, 0, (uint64_t)ALARM_TIMER, first * 1000000ULL, 0);
    } else if ((is_posix || first == REAL_TIMER) && is_safe_to_load(roots, setting)) {
        const uint64_t delay = load_duration(address_add(setting, FIRST_EXPIRY), fraction);
        /* The clock of an absolute time is not known, so such a timer is always about to fire. */
        const bool is_unknown = delay && is_posix && call->arguments[1] & ABSOLUTE;
        EMIT(roots, thread, EVENT_TIMER, op, 0, is_posix ? first : (uint64_t)ALARM_TIMER,
             is_unknown ? 1 : delay, is_unknown ? 1 : load_duration(setting, fraction));
    }
}

static inline void record(const Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    switch (op_action(op)) {
    case ACTION_LOCK:
        if (acquire(roots, thread, call, op, argument(call, 0)) && op_manner(op) != MANNER_TIMED)
            tell_sync(roots, thread, EVENT_ACQUIRE, op, argument(call, 0));
        break;
    case ACTION_UNLOCK:
        on_unlock(roots, thread, call);
        break;
    case ACTION_INIT:
        retire(roots, thread, op | OP_UNTAGGED, argument(call, 0));
        break;
    case ACTION_DESTROY:
        on_destroy(roots, thread, call);
        break;
    case ACTION_COND_WAIT:
        on_cond_wait(roots, thread, call);
        break;
    case ACTION_ONCE:
        on_once(roots, thread, call);
        break;
    case ACTION_BARRIER:
        on_barrier(roots, thread, call);
        break;
    case ACTION_CREATE: {
        const uint64_t stack = tell_stack(roots, thread, call, RECORDED_FRAMES);
        EMIT(roots, thread, EVENT_CREATE, op, 0, 0, 0, 0, stack);
        break;
    }
    case ACTION_JOIN:
    case ACTION_CLOCK_JOIN:
        on_join(roots, thread, call);
        break;
    case ACTION_SEM_WAIT:
    case ACTION_SEM_POST:
        tell_sync(roots, thread, op_action(op) == ACTION_SEM_POST ? EVENT_RELEASE : EVENT_ACQUIRE,
                  op, argument(call, 0));
        break;
    case ACTION_ALARM:
    case ACTION_SETITIMER:
    case ACTION_TIMER_SETTIME:
        on_timer(roots, thread, call);
        break;
    case ACTION_LEAK_CHECK:
        ask(roots, thread, QUERY_LEAK_CHECK);
        break;
    case ACTION_LEAK_EXIT:
        ask(roots, thread, QUERY_LEAK_EXIT);
        break;
    case ACTION_EXIT:
        if (roots->process->threaded || thread->told_order)
            ask(roots, thread, QUERY_EXIT);
        break;
    case ACTION_PRCTL:
        ask(roots, thread, QUERY_UNDUMPABLE);
        break;
    case ACTION_PTRACE:
        thread->asked_in = *call;
        ask(roots, thread, QUERY_PTRACE);
        break;
    default:
        break;
    }
}

/* The result of a timed lock, whose hold was pushed when it was asked for. */
static inline void settle_timed(const Roots *roots, ThreadState *thread, const Call *call,
                                bool taken)
{
    HoldEntry *hold = find_hold(thread, argument(call, 0));
    if (taken)
        tell_sync(roots, thread, EVENT_ACQUIRE, (Op)call->op, argument(call, 0));
    else if (hold && op_manner(hold->op) == MANNER_TIMED)
        remove_hold(thread, hold);
}

/* Whether a signal handler has interrupted the slow path, as opposed to having jumped out of it. */
static inline bool is_reentered(const ThreadState *thread, const volatile uint64_t *here)
{
    const Address mark = (Address)thread->busy;
    return mark && !address_within((Address)here, mark, BUSY_REACH) && *thread->busy == BUSY_MARK;
}

typedef enum { STAGE_RECORD, STAGE_TAKEN, STAGE_REFUSED } Stage;

COLD void run_slow_path(const Roots *roots, const Call *call, Stage stage)
{
    if (!supervisor_lives(roots))
        return;
    bool known;
    ThreadState *thread = look_up_thread(roots, &known);
    if (!known && process_query(roots, thread_pointer()))
        thread = find_thread(roots);
    volatile uint64_t mark = BUSY_MARK;
    if (!thread || is_reentered(thread, &mark))
        return;
    thread->busy = &mark;
    SIGNAL_FENCE();
    thread->sequence = 0;
    if (stage == STAGE_RECORD)
        record(roots, thread, call);
    else
        settle_timed(roots, thread, call, stage == STAGE_TAKEN);
    SIGNAL_FENCE();
    thread->busy = NULL;
}

/* musl builds its plain calls from timed ones with no deadline, and those from try calls. */
static inline bool is_inner_call(const Roots *roots, const Call *call)
{
    const Op op = (Op)call->op;
    if (LIKELY(!roots->nests_calls))
        return false;
    if (op_manner(op) == MANNER_TIMED)
        return !call->arguments[op_action(op) == ACTION_LOCK ? 1 : 2];
    const Address caller = address_of(load64(call->sp, 0));
    for (int i = 0; op_manner(op) == MANNER_TRY && i < TRY_CALLERS; i++)
        if (address_within(caller, roots->try_callers[i].start, roots->try_callers[i].size))
            return true;
    return false;
}

static inline bool asks_for_seccomp(const Call *call)
{
    const bool by_number = op_action((Op)call->op) == ACTION_SYSCALL;
    if (by_number && (uint32_t)call->arguments[0] != SYS_prctl)
        return (uint32_t)call->arguments[0] == SYS_seccomp;
    return (uint32_t)call->arguments[by_number] == PR_SET_SECCOMP;
}

static inline void record_raw_timer(const Roots *roots, const Call *call)
{
    const uint32_t number = (uint32_t)call->arguments[0];
    if (number != SYS_alarm && number != SYS_setitimer)
        return;
    const Op op = OP(number == SYS_alarm ? ACTION_ALARM : ACTION_SETITIMER, 0, 0, 0);
    run_slow_path(roots,
                  &(Call){{call->arguments[1], call->arguments[2]}, call->sp, call->fp, op, {0}},
                  STAGE_RECORD);
}

/* Whether a call can be passed over without looking up its thread. */
static inline bool is_routine(const Roots *roots, const Call *call)
{
    enum { TRACE_ME = 0, ATTACH = 16, SEIZE = 0x4206 };
    const Op op = (Op)call->op;
    const uint32_t first = (uint32_t)call->arguments[0];
    switch (op_action(op)) {
    case ACTION_ONCE:
        return !roots->every_event && once_is_done(op, argument(call, 0));
    case ACTION_INIT: /* without attributes a lock gets a tag, which init wipes */
        return op_kind(op) != OBJECT_SPINLOCK && !call->arguments[1] && !roots->every_event;
    case ACTION_UNMAP:
        return true;
    case ACTION_PTRACE:
        return first != TRACE_ME && first != ATTACH && first != SEIZE;
    default:
        return op_manner(op) == MANNER_TRY || is_inner_call(roots, call);
    }
}

static inline bool record_quickly(const Roots *roots, const Call *call)
{
    const Op op = (Op)call->op;
    if (roots->every_event)
        return false;
    if (op_action(op) == ACTION_UNLOCK)
        return release_out_of_order(roots, argument(call, 0));
    return op_action(op) == ACTION_LOCK &&
           acquire_quickly(roots, type_of(op), op, argument(call, 0), call->sp, call->fp,
                           roots->own_frames);
}

static inline void recorder_before(const Roots *roots, const Call *call)
{
    const Action action = op_action((Op)call->op);
    if (!roots->process)
        return;
    if (action == ACTION_UNMAP || action == ACTION_LOADER)
        __atomic_add_fetch(&roots->process->unmappings, 1, __ATOMIC_RELAXED);
    if (action == ACTION_LOADER) {
        /* Until the list is settled for the first time, there may be no thread pointer. */
        if (!roots->loader_state)
            process_query(roots, LOADER_CHANGED);
        else if (!load32(roots->loader_state, 0))
            process_query(roots, LOADER_CHANGED | thread_pointer());
    } else if (action == ACTION_TIMED_SLEEP) {
        ThreadState *thread = find_thread(roots);
        if (thread)
            thread->sleep = (TimedSleep){thread->sleep.serial + 1, load64(call->sp, 0), call->sp};
    } else if (action == ACTION_PRCTL || action == ACTION_SYSCALL) {
        if (asks_for_seccomp(call) && !roots->process->sandboxed) {
            roots->process->sandboxed = true;
            wake_supervisor(roots);
        }
        if (action == ACTION_PRCTL && (uint32_t)call->arguments[0] == PR_SET_DUMPABLE &&
            !call->arguments[1])
            run_slow_path(roots, call, STAGE_RECORD);
        if (action == ACTION_SYSCALL)
            record_raw_timer(roots, call);
    } else if (!is_routine(roots, call) && !record_quickly(roots, call)) {
        run_slow_path(roots, call, STAGE_RECORD);
    }
}

/* For the calls that op_needs_result() picks. */
static inline void recorder_after(const Roots *roots, const Call *call, int result)
{
    const Op op = (Op)call->op;
    const bool taken = result == 0 || result == EOWNERDEAD;
    if (op_manner(op) == MANNER_TRY && !taken)
        return;
    if (is_inner_call(roots, call))
        return;
    if (op_manner(op) == MANNER_TIMED)
        run_slow_path(roots, call, taken ? STAGE_TAKEN : STAGE_REFUSED);
    else if (!record_quickly(roots, call))
        run_slow_path(roots, call, STAGE_RECORD);
}
