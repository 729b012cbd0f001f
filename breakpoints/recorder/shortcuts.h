/* The quickest path. Most programs take the same few locks from the same places over and over, so a
 * thread remembers such requests whole, and then needs neither unwind rules nor hashes for them. */
#pragma once

#include "breakpoints/recorder/log.h"

/* One in this many requests that have no shortcut takes the slow path, to be given one. */
enum { CALLS_PER_SHORTCUT = 509 };

HOT Shortcut *shortcut_for(Shortcut *table, Address lock, Address sp, uint32_t pc)
{
    _Static_assert(SHORTCUTS == 256, "an index is the top byte");
    return &table[(pc + (uint32_t)address_value(sp) + (uint32_t)address_value(lock)) *
                      0x61c88647U >>
                  24];
}

/* A signal handler may replace a shortcut at any moment, and then it has another stack pointer. */
HOT bool is_still(const Shortcut *shortcut, Address sp)
{
    SIGNAL_FENCE();
    return __atomic_load_n(&shortcut->sp, __ATOMIC_RELAXED) == sp;
}

HOT bool has_far_frames(const Shortcut *shortcut, Address sp)
{
    for (uint32_t i = 0; i < shortcut->far_count; i++) {
        const uint32_t offset = shortcut->far[i].offset;
        if (!is_still(shortcut, sp) || load32(sp, offset) != shortcut->far[i].pc)
            return false;
    }
    return true;
}

/* Each frame is read only once those below it have matched, so it is a real one. */
HOT const Shortcut *find_shortcut(const ThreadState *thread, Op op, Address lock, uint64_t tag,
                                  Address sp, bool is_far)
{
    if (UNLIKELY(!thread->shortcuts))
        return NULL;
    const uint32_t pc = load32(sp, 0);
    const Shortcut *found = shortcut_for(thread->shortcuts, lock, sp, pc);
    if (UNLIKELY(found->sp != sp) || UNLIKELY(found->lock != lock) || UNLIKELY(found->tag != tag) ||
        UNLIKELY(found->pcs[0] != pc) || UNLIKELY(found->op != (is_far ? op | OP_FAR : op)) ||
        UNLIKELY(found->chain_before != thread->top->chain) ||
        UNLIKELY(load32(found->slots[0], 0) != found->pcs[1]) ||
        UNLIKELY(load32(found->slots[1], 0) != found->pcs[2]) ||
        (is_far && !has_far_frames(found, sp)))
        return NULL;
    return found;
}

/* For the hold that has just been pushed, if its request was no news. */
COLD void make_shortcut(Roots *roots, ThreadState *thread, const Call *call)
{
    const HoldEntry *hold = thread->top;
    Address slots[RECORDED_FRAMES];
    Walker walker = begin_walk(&roots->rule_table, thread, call->sp, call->fp, NULL);
    walker.tester = roots;
    walker.slots = slots;
    slots[0] = call->sp;
    const WalkResult walk = walk_on(&walker, SITE_OWN_FRAMES);
    if (!thread->shortcuts)
        thread->shortcuts =
            grow_piece(roots, thread, &thread->shortcuts_piece, SHORTCUTS * sizeof(Shortcut));
    if (!thread->shortcuts || walk.unknown || walk.hash != hold->site ||
        walk.count > SITE_OWN_FRAMES + SHORTCUT_FAR_FRAMES)
        return;
    Shortcut *made = shortcut_for(thread->shortcuts, hold->lock, call->sp, load32(call->sp, 0));
    made->sp = NULL;
    SIGNAL_FENCE();
    made->lock = hold->lock;
    made->tag = hold->tag;
    made->chain_before = hold[-1].chain;
    made->op = (Op)call->op | (walk.count > SITE_OWN_FRAMES ? OP_FAR : 0);
    made->chain = hold->chain;
    made->site = hold->site;
    for (uint32_t i = 0; i < SITE_OWN_FRAMES; i++) {
        const Address slot = slots[i < walk.count ? i : 0];
        made->pcs[i] = load32(slot, 0);
        if (i > 0)
            made->slots[i - 1] = slot;
    }
    made->far_count = walk.count > SITE_OWN_FRAMES ? walk.count - SITE_OWN_FRAMES : 0;
    for (uint32_t i = 0; i < made->far_count; i++) {
        const Address slot = slots[SITE_OWN_FRAMES + i];
        made->far[i].offset = (uint32_t)(address_value(slot) - address_value(call->sp));
        made->far[i].pc = load32(slot, 0);
    }
    SIGNAL_FENCE();
    made->sp = call->sp;
}
