/* What the recorder does about the calls on locks and barriers that need its slow path. */
#pragma once

#include "breakpoints/recorder/declared.h"

static inline void tell_sync(Roots *roots, ThreadState *thread, EventType type, Op op,
                             Address object)
{
    if (roots->inherited.settings.every_event)
        EMIT(roots, thread, type, op, 0, address_value(object));
}

static inline void tell_misuse(Roots *roots, ThreadState *thread, const Call *call, Misuse misuse)
{
    const Address lock = argument(call, 0);
    const Op op = (Op)call->op;
    const uint64_t tag = ensure_tag(roots, thread, op, lock);
    const uint64_t key = hash_pair(address_value(lock) + misuse, tag);
    if (is_seen(thread, key))
        return;
    const uint64_t stack = tell_stack(roots, thread, call, RECORDED_FRAMES);
    roots->told_misuse = true;
    EMIT(roots, thread, EVENT_MISUSE,
         op | lock_traits(roots, op, lock) | note_told_lock(roots, op, lock), misuse,
         address_value(lock), tag, 0, stack);
    mark_seen(thread, key);
}

static inline void retire(Roots *roots, ThreadState *thread, Op op, Address lock)
{
    /* Only what the supervisor may have heard of needs to be ended. */
    if (!are_orders_off(roots) || op & OP_UNTAGGED || roots->inherited.settings.every_event ||
        roots->told_misuse)
        EMIT(roots, thread, EVENT_RETIRE, op, 0, address_value(lock));
    if (op & OP_UNTAGGED)
        __atomic_add_fetch(&roots->inherited.generations[generation_index(lock)], 1,
                           __ATOMIC_RELAXED);
}

/* That lock may have been a gate around all that the thread has told of so far. */
static inline void tell_unseen_hold(Roots *roots, ThreadState *thread, Address lock)
{
    if (roots->inherited.settings.saw_start)
        return;
    EMIT(roots, thread, EVENT_UNSEEN_HOLD, 0, 0, address_value(lock));
    start_epoch(thread->base, thread->top);
}

/* Whether an unlock ends another thread's hold, as opposed to one from before recording began. A
 * thread that only waits has the lock on top too, so that counts if none is known to wait. Their
 * entries change meanwhile, but the memory stays. */
static inline bool is_left_by_another(const Roots *roots, Op op, Address lock)
{
    const bool has_waiters = lock_passes(lock_words(type_of(op), lock), type_of(op)->contended);
    for (size_t bucket = 0; bucket < 1 << THREAD_BUCKET_BITS; bucket++)
        for (const ThreadState *other = roots->threads[bucket]; other; other = other->next) {
            const HoldEntry *base = other->base, *top = other->top;
            for (const HoldEntry *hold = top;
                 base && top > base && top < base + HOLDS_CHECKED && hold > base; hold--)
                if (hold->lock == lock && (hold < top || !has_waiters))
                    return true;
        }
    return false;
}

static inline void unlock_unheld(Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address lock = argument(call, 0);
    tell_unseen_hold(roots, thread, lock);
    if (op_kind(op) == OBJECT_SPINLOCK) {
        /* glibc's pthread_spin_init is the same code as its pthread_spin_unlock. */
        retire(roots, thread, op | OP_UNTAGGED, lock);
    } else if (op_kind(op) == OBJECT_RWLOCK) {
        if (roots->inherited.settings.saw_start && lock_is_held(op, lock))
            tell_misuse(roots, thread, call, MISUSE_FOREIGN_UNLOCK);
    } else if (op_kind(op) == OBJECT_MUTEX &&
               !(lock_traits(roots, op, lock) & (OP_RECURSIVE | OP_ERRORCHECK))) {
        const uint32_t owner = lock_owner(op, lock);
        if (!lock_is_held(op, lock))
            tell_misuse(roots, thread, call, MISUSE_FREE_UNLOCK);
        else if (owner ? owner != thread->tid
                       : roots->inherited.settings.saw_start ||
                             (type_of(op)->contended.any && is_left_by_another(roots, op, lock)))
            tell_misuse(roots, thread, call, MISUSE_FOREIGN_UNLOCK);
    }
}

static inline void on_unlock(Roots *roots, ThreadState *thread, const Call *call)
{
    HoldEntry *hold = find_hold(thread, argument(call, 0));
    tell_sync(roots, thread, EVENT_RELEASE, hold ? hold->op : (Op)call->op, argument(call, 0));
    if (hold)
        remove_hold(thread, hold);
    else
        unlock_unheld(roots, thread, call);
}

static inline void on_declared_unlock(Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    drop_wrappers(roots, thread, call);
    if (is_wrapper(roots, op))
        return;
    HoldEntry *hold = find_hold(thread, argument(call, 0));
    tell_sync(roots, thread, EVENT_RELEASE, op, argument(call, 0));
    if (hold)
        end_declared_hold(roots, thread, hold, true);
    else
        tell_unseen_hold(roots, thread, argument(call, 0));
}

static inline void on_destroy(Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address lock = argument(call, 0);
    /* glibc does not touch an rwlock or a spinlock to destroy it, so that may be anywhere. */
    if ((op_kind(op) != OBJECT_MUTEX && !may_load_lock(roots, thread, op, lock)) ||
        !(lock_tag(roots, type_of(op), lock) || is_in_shared_file(roots, lock)))
        return;
    if (op_kind(op) == OBJECT_MUTEX && lock_is_held(op, lock))
        tell_misuse(roots, thread, call, MISUSE_HELD_DESTROY);
    else
        retire(roots, thread, op | lock_traits(roots, op, lock), lock);
}

/* The library lets go of the mutex and takes it back without passing a hook. A bare one gets a new
 * call site even if it is alone, so that a wait inside a lock call is not taken for a request. */
static inline void on_cond_wait(Roots *roots, ThreadState *thread, const Call *call, Address mutex)
{
    HoldEntry *hold = find_hold(thread, mutex);
    const Op op = OP(ACTION_LOCK, op_type_number((Op)call->op),
                     hold ? op_mode(hold->op) : MODE_EXCLUSIVE, MANNER_BLOCKING);
    tell_sync(roots, thread, EVENT_RELEASE, op, mutex);
    if (hold != thread->base + 1 || hold != thread->top || hold->op & OP_ACROSS_CREATE ||
        type_of(op)->bare) {
        if (hold)
            remove_hold(thread, hold);
        else
            tell_unseen_hold(roots, thread, mutex);
        request_lock(roots, thread, call, op, mutex);
    }
    tell_sync(roots, thread, EVENT_ACQUIRE, op, mutex);
}

static inline void on_once(Roots *roots, ThreadState *thread, const Call *call)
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

static inline void on_barrier(Roots *roots, ThreadState *thread, const Call *call)
{
    const LockType *type = type_of((Op)call->op);
    EMIT(roots, thread, EVENT_BARRIER, (Op)call->op,
         lock_field(lock_words(type, argument(call, 0)), type->capacity), call->arguments[0]);
    start_epoch(thread->base, thread->top);
}

/* The result of a timed lock, whose hold was pushed when it was asked for. */
static inline void settle_timed(Roots *roots, ThreadState *thread, const Call *call, bool taken)
{
    HoldEntry *hold = find_hold(thread, argument(call, 0));
    if (taken)
        tell_sync(roots, thread, EVENT_ACQUIRE, (Op)call->op, argument(call, 0));
    else if (hold && op_manner(hold->op) == MANNER_TIMED)
        remove_hold(thread, hold);
}
