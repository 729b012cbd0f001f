/* The locks that each thread holds. A chain of them that was seen before costs one look-up. */
#pragma once

#include "breakpoints/recorder/tags.h"
#include "breakpoints/recorder/threads.h"

/* A stale hold is near the top soon after it arises; looking deeper would make nesting quadratic.
 */
enum { HOLDS_CHECKED = 64 };

HOT void push_hold(ThreadState *thread, HoldEntry *hold, Address lock, uint64_t tag, uint64_t chain,
                   uint64_t site, Op op)
{
    /* A signal handler that locks before `top` moves uses the same entry; then write it again. */
    do {
        hold->lock = lock;
        SIGNAL_FENCE();
        hold->tag = tag;
        hold->chain = chain;
        hold->site = site;
        hold->op = op;
        SIGNAL_FENCE();
        thread->top = hold;
        SIGNAL_FENCE();
    } while (UNLIKELY(hold->lock != lock));
}

/* A request is an order if it can wait and holds others up meanwhile: through the locks that it
 * holds, or as a writer that new readers queue behind. */
HOT bool is_order(const HoldEntry *top, Op op)
{
    return op_manner(op) != MANNER_TRY &&
           (top->op || (op_mode(op) == MODE_WRITE && op & OP_WRITER_FIRST));
}

HOT bool push_if_seen(const Roots *roots, const LockType *type, Op op, Address lock, uint64_t site)
{
    ThreadState *thread = find_thread(roots);
    if (UNLIKELY(!thread))
        return false;
    const uint64_t tag = lock_tag(roots, type, lock);
    HoldEntry *top = thread->top;
    const Op traits =
        op_mode(op) == MODE_WRITE && lock_passes(lock_words(type, lock), type->writer_first)
            ? OP_WRITER_FIRST
            : 0;
    const uint64_t chain = chain_after(top->chain, lock, tag, op);
    if (UNLIKELY((uint16_t)tag != tag_ending(lock) || top >= thread->last ||
                 !is_seen(thread, is_order(top, op | traits) ? chain ^ site : site)))
        return false;
    push_hold(thread, top + 1, lock, tag, chain, site, op);
    return true;
}

HOT bool acquire_quickly(const Roots *roots, const LockType *type, Op op, Address lock, Address sp,
                         Address fp, uint32_t own_frames)
{
    Walker walker = begin_walk(roots, sp, fp, NULL);
    if (UNLIKELY(!walker.mask))
        return false;
    const WalkResult site = walk_on(&walker, own_frames);
    return LIKELY(!site.unknown) && push_if_seen(roots, type, op, lock, site.hash);
}

/* The same for call sites of the default depth in optimised code. */
HOT bool acquire_plainly(const Roots *roots, const LockType *type, Op op, Address lock, Address sp)
{
    uint64_t site;
    return LIKELY(walk_plainly(roots, sp, &site)) && push_if_seen(roots, type, op, lock, site);
}

HOT bool release_quickly(const Roots *roots, Address lock)
{
    ThreadState *thread = find_thread(roots);
    if (UNLIKELY(!thread))
        return false;
    HoldEntry *top = thread->top;
    if (UNLIKELY(top->lock != lock))
        return false;
    thread->top = top - 1;
    return true;
}

static inline HoldEntry *find_hold(const ThreadState *thread, Address lock)
{
    for (HoldEntry *hold = thread->top; hold > thread->base; hold--)
        if (hold->lock == lock)
            return hold;
    return NULL;
}

HOT void remove_hold(ThreadState *thread, HoldEntry *gone)
{
    HoldEntry *const top = thread->top;
    for (HoldEntry *hold = gone; hold < top; hold++) {
        const HoldEntry moved = hold[1];
        *hold = (HoldEntry){moved.lock,
                            moved.tag,
                            chain_after(hold[-1].chain, moved.lock, moved.tag, moved.op),
                            moved.site,
                            moved.op & ~(Op)OP_REPORTED,
                            moved.once_return,
                            moved.once_sp};
    }
    thread->top = top - 1;
}

HOT bool release_out_of_order(const Roots *roots, Address lock)
{
    ThreadState *thread = find_thread(roots);
    HoldEntry *hold = thread ? find_hold(thread, lock) : NULL;
    if (hold)
        remove_hold(thread, hold);
    return hold != NULL;
}

static inline void drop_unmapped_holds(const Roots *roots, ThreadState *thread)
{
    const uint32_t unmappings = __atomic_load_n(&roots->process->unmappings, __ATOMIC_RELAXED);
    if (LIKELY(thread->unmappings == unmappings))
        return;
    thread->unmappings = unmappings;
    HoldEntry *hold = thread->top;
    for (int checked = 0; hold > thread->base && checked < HOLDS_CHECKED; hold--, checked++)
        if (!is_safe_to_load(roots, hold->lock))
            remove_hold(thread, hold);
}

static inline void drop_stale_holds(const Roots *roots, ThreadState *thread, Address sp)
{
    drop_unmapped_holds(roots, thread);
    HoldEntry *hold = thread->top;
    for (int checked = 0; hold > thread->base && checked < HOLDS_CHECKED; hold--, checked++)
        if (!lock_still_held(hold, thread, sp))
            remove_hold(thread, hold);
}

/* Returns the traits of the locks that it told of. */
static inline Op tell_holds(const Roots *roots, ThreadState *thread)
{
    Op traits = 0;
    size_t depth = (size_t)(thread->top - thread->base);
    while (depth > 0 && !(thread->base[depth].op & OP_REPORTED))
        depth--;
    /* Emitting never moves the holds; only asking for more of them does. */
    for (HoldEntry *hold = thread->base + depth + 1; hold <= thread->top; hold++, depth++) {
        const Op op = hold->op | lock_traits(hold->op, hold->lock);
        EMIT(roots, thread, EVENT_HOLD, op, depth, address_value(hold->lock), hold->tag,
             hold->site);
        hold->op |= OP_REPORTED;
        traits |= op;
    }
    return traits;
}

/* Returns whether the chain may be remembered. */
static inline bool tell_order(const Roots *roots, ThreadState *thread, const Call *call, Op op,
                              Address lock, uint64_t tag, uint64_t site)
{
    const uint64_t stack = tell_stack(roots, thread, call, RECORDED_FRAMES);
    const Op traits = op | tell_holds(roots, thread);
    EMIT(roots, thread, EVENT_REQUEST, op, (uint64_t)(thread->top - thread->base),
         address_value(lock), tag, site, stack);
    thread->told_order |= !address_within(lock, roots->libc_file.start, roots->libc_file.size);
    if (roots->steered)
        return ask(roots, thread, QUERY_STEER) && thread->answer;
    /* A shared lock is known by its mapping, which has to be looked up while it lasts. */
    return !(traits & OP_SHARED) || ask(roots, thread, QUERY_DRAIN);
}

typedef enum { RETAKE_NONE, RETAKE_NESTS, RETAKE_FAILS, RETAKE_BLOCKS } Retake;

static inline Retake judge_retake(const HoldEntry *held, Op op)
{
    if (!held || op_manner(op) == MANNER_TRY)
        return RETAKE_NONE;
    if (op & OP_RECURSIVE)
        return RETAKE_NESTS;
    if (op_mode(held->op) == MODE_READ && op_mode(op) == MODE_READ)
        return op & OP_WRITER_FIRST ? RETAKE_NONE : RETAKE_NESTS;
    if (op & OP_ERRORCHECK || (op_mode(held->op) == MODE_WRITE && type_of(op)->write_relock_fails))
        return RETAKE_FAILS;
    return RETAKE_BLOCKS;
}

/* In another schedule a try or a timed call fails, and what it guards is skipped. */
static inline bool is_certain_to_ask(const ThreadState *thread)
{
    for (const HoldEntry *hold = thread->top; hold > thread->base; hold--)
        if (op_manner(hold->op) != MANNER_BLOCKING)
            return false;
    return true;
}

static inline void tell_start_gate(const Roots *roots, ThreadState *thread, Op op, Address lock)
{
    for (int i = 0; i < START_GATES; i++) {
        if (thread->start_gates[i] != lock || !is_certain_to_ask(thread))
            continue;
        /* A reader may not have had to wait, and a later writer would. */
        thread->start_gates[i] = op_mode(op) == MODE_READ ? lock : NULL;
        EMIT(roots, thread, EVENT_START_GATE, op, 0, address_value(lock));
    }
}

/* Returns the new hold, or NULL if the call cannot succeed. */
COLD HoldEntry *acquire(const Roots *roots, ThreadState *thread, const Call *call, Op op,
                        Address lock)
{
    const uint64_t tag = ensure_tag(roots, thread, op, lock);
    const uint64_t site = tell_stack(roots, thread, call, roots->own_frames);
    drop_stale_holds(roots, thread, call->sp);
    const Op described = op | lock_traits(op, lock);
    HoldEntry *held = find_hold(thread, lock);
    const Retake retake = judge_retake(held, described);
    if (retake == RETAKE_FAILS)
        return NULL;
    /* A relocked mutex is a baton or a deadlock; either way one unlock ends the hold. */
    if (retake == RETAKE_BLOCKS && op_kind(op) == OBJECT_MUTEX && op_manner(op) == MANNER_BLOCKING)
        return held;
    if (thread->top >= thread->last && !(ask(roots, thread, QUERY_HOLDS) && thread->answer))
        return NULL;
    const uint64_t chain = chain_after(thread->top->chain, lock, tag, op);
    if (is_order(thread->top, described) && retake != RETAKE_BLOCKS &&
        !is_seen(thread, chain ^ site)) {
        if (retake == RETAKE_NESTS || tell_order(roots, thread, call, described, lock, tag, site))
            mark_seen(thread, chain ^ site);
        op |= retake == RETAKE_NESTS ? 0 : OP_REPORTED;
    }
    push_hold(thread, thread->top + 1, lock, tag, chain, site, op);
    tell_start_gate(roots, thread, op, lock);
    return thread->top;
}
