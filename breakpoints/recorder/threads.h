/* Finds the record of the thread that is running. */
#pragma once

#include "breakpoints/recorder/stack_walk.h"

/* `known` says whether the supervisor has heard of the thread; it may have had no room for it. */
HOT ThreadState *look_up_thread(const Roots *roots, bool *known)
{
    const uint64_t mask = __atomic_load_n(&roots->thread_mask, __ATOMIC_ACQUIRE);
    *known = false;
    if (UNLIKELY(!mask))
        return NULL;
    const uint64_t self = thread_pointer();
    const ThreadSlot *slot = find_entry(roots->threads, mask, self, home_slot(self), known);
    return LIKELY(*known) ? slot->state : NULL;
}

HOT ThreadState *find_thread(const Roots *roots)
{
    bool known;
    return look_up_thread(roots, &known);
}
