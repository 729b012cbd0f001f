/* Gives a lock the tag that tells it from earlier ones at its address. */
#pragma once

#include "breakpoints/recorder/lock_state.h"
#include "breakpoints/recorder/log.h"

HOT bool are_orders_off(const Roots *roots)
{
    /* See has_rules() for how it can be NULL. */
    const ProcessState *process = __atomic_load_n(&roots->process, __ATOMIC_RELAXED);
    return process && __atomic_load_n(&process->orders_off, __ATOMIC_RELAXED);
}

static inline uint64_t ensure_tag(const Roots *roots, ThreadState *thread, Op op, Address lock)
{
    const uint64_t tag = lock_tag(roots, type_of(op), lock);
    if ((uint16_t)tag == tag_ending(lock))
        return tag;
    if (UNLIKELY(is_in_shared_file(roots, lock)))
        return stand_in_tag(roots, lock);
    /* A nested lock's event needs a number anyway, and the counter's cache line is costly to get.
     */
    const uint64_t now = thread->top->op && !are_orders_off(roots)
                             ? take_sequence(roots, thread)
                             : __atomic_load_n(&roots->inherited.arena->sequence, __ATOMIC_RELAXED);
    const uint64_t serial = (uint16_t)thread->serial++;
    return claim_tag(address_add(lock, type_of(op)->tag_offset), tag,
                     now << TAG_BIRTH_SHIFT | serial << TAG_SERIAL_SHIFT | tag_ending(lock));
}
