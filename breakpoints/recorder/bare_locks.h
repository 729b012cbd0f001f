/* Notices the end of a bare lock, which has no tag to tell it from the next one at its address.
 * Those that the supervisor has heard of are listed, and an init, a destructor or a free looks in
 * the list. Neighbours in a page are neighbours in it, so a block of memory is one run of slots. */
#pragma once

#include "breakpoints/recorder/lock_state.h"
#include "breakpoints/recorder/log.h"

/* A slot has the lock's marked address, above these flags. */
enum { BARE_TOLD = 1, BARE_BORN = 2, BARE_FLAG_BITS = 2 };
enum { BARE_PAGE = 4096, BARE_PART = 128, BARE_BYTES_A_SLOT = 8, BARE_PROBES = 16 };

static inline void count_bare_lock(Roots *roots, uint64_t address, int change)
{
    BareLocks *all = &roots->bare_locks;
    __atomic_add_fetch(&all->in_pages[address / BARE_PAGE % BARE_COUNTS], change, __ATOMIC_RELAXED);
    __atomic_add_fetch(&all->in_parts[address / BARE_PART % BARE_COUNTS], change, __ATOMIC_RELAXED);
}

HOT uint64_t bare_home(uint64_t address)
{
    return (hash_more(0, address / BARE_PAGE) >> 40) + address % BARE_PAGE / BARE_BYTES_A_SLOT;
}

HOT uint64_t *bare_slot(Roots *roots, uint64_t index)
{
    return &roots->bare_locks.slots[index % BARE_SLOTS];
}

/* Adds the flags to its entry. Returns that, or 0 if there is no room. Two threads may each make
 * one, which does no harm. */
static inline uint64_t list_bare_lock(Roots *roots, Address lock, uint64_t flags)
{
    const uint64_t address = address_value(unmarked_lock(lock)), home = bare_home(address);
    for (uint64_t i = home; i < home + BARE_PROBES; i++) {
        const uint64_t entry = __atomic_load_n(bare_slot(roots, i), __ATOMIC_RELAXED);
        if (entry >> BARE_FLAG_BITS != address_value(lock))
            continue;
        if (flags & ~entry)
            __sync_bool_compare_and_swap(bare_slot(roots, i), entry, entry | flags);
        return entry | flags;
    }
    const uint64_t entry = address_value(lock) << BARE_FLAG_BITS | flags;
    for (uint64_t i = home; i < home + BARE_PROBES; i++)
        if (!*bare_slot(roots, i) && __sync_bool_compare_and_swap(bare_slot(roots, i), 0, entry)) {
            count_bare_lock(roots, address, 1);
            return entry;
        }
    return 0;
}

/* For a lock that the supervisor is about to hear of. Returns the OP_* flags to tell it with. */
static inline Op note_told_lock(Roots *roots, Op op, Address lock)
{
    if (LIKELY(!type_of(op)->bare))
        return 0;
    const uint64_t entry = list_bare_lock(roots, lock, BARE_TOLD);
    return !entry ? OP_UNLISTED : entry & BARE_BORN ? OP_BORN : 0;
}

/* Returns false, and leaves it, if it lies in the range and needs a thread to tell of its end. */
static inline bool end_listed_lock(Roots *roots, ThreadState *thread, uint64_t *slot, Range range)
{
    const uint64_t entry = __atomic_load_n(slot, __ATOMIC_RELAXED);
    const Address marked = address_of(entry >> BARE_FLAG_BITS), lock = unmarked_lock(marked);
    if (LIKELY(!entry || !address_within(lock, range.start, range.size)))
        return true;
    if (entry & BARE_TOLD && !thread)
        return false;
    if (!__sync_bool_compare_and_swap(slot, entry, 0))
        return true;
    count_bare_lock(roots, address_value(lock), -1);
    if (entry & BARE_TOLD) {
        EMIT(roots, thread, EVENT_RETIRE, marked == lock ? 0 : FIRST_DECLARED_NUMBER, 0,
             address_value(lock));
        __atomic_add_fetch(&roots->inherited.generations[generation_index(marked)], 1,
                           __ATOMIC_RELAXED);
    }
    return true;
}

COLD bool end_listed_locks(Roots *roots, ThreadState *thread, uint64_t from, uint64_t to,
                           Range range)
{
    for (uint64_t i = from; i < to; i++)
        if (UNLIKELY(*bare_slot(roots, i)) &&
            !end_listed_lock(roots, thread, bare_slot(roots, i), range))
            return false;
    return true;
}

/* False for most blocks, which are small and near none. */
HOT bool may_have_bare_locks(const Roots *roots, Range range)
{
    const uint64_t start = address_value(range.start), end = start + range.size;
    bool may = range.size > BARE_PAGE / 4;
    for (uint64_t part = start / BARE_PART; !may && part * BARE_PART < end; part++)
        may = roots->bare_locks.in_parts[part % BARE_COUNTS];
    return may;
}

/* Ends the bare locks in some memory. `thread` may be NULL, and then it fails if that is news. */
static inline bool end_bare_locks(Roots *roots, ThreadState *thread, Range range)
{
    const uint64_t start = address_value(range.start), end = start + range.size;
    if (!may_have_bare_locks(roots, range))
        return true;
    if (range.size / BARE_PAGE > BARE_SLOTS)
        return end_listed_locks(roots, thread, 0, BARE_SLOTS, range);
    for (uint64_t at = start, last; at < end; at = last + 1) {
        last = (at | (BARE_PAGE - 1)) < end - 1 ? at | (BARE_PAGE - 1) : end - 1;
        if (UNLIKELY(roots->bare_locks.in_pages[at / BARE_PAGE % BARE_COUNTS]) &&
            !end_listed_locks(roots, thread, bare_home(at), bare_home(last) + BARE_PROBES, range))
            return false;
    }
    return true;
}

/* glibc keeps a block's size in the word before it, above three flags. */
HOT Range malloc_block(Address block)
{
    return (Range){block, block ? load64(block, -(int64_t)sizeof(uint64_t)) & ~7ULL : 0};
}

static inline Range freed_by(const Call *call)
{
    return op_action((Op)call->op) == ACTION_FREE_SLICE
               ? (Range){argument(call, 1), call->arguments[0]}
               : malloc_block(argument(call, 0));
}

/* For an init, a destructor or a free; `thread` and the result are as for end_bare_locks(). */
static inline bool on_bare_ending(Roots *roots, ThreadState *thread, const Call *call)
{
    const Op op = (Op)call->op;
    const Address lock = argument(call, 0);
    if (op_action(op) != ACTION_INIT && op_action(op) != ACTION_DESTROY)
        return end_bare_locks(roots, thread, freed_by(call));
    if (!end_bare_locks(roots, thread, (Range){lock, 1}))
        return false;
    /* Where no free will tell of its end, the init of the next one is taken to. */
    if (op_action(op) == ACTION_INIT && type_of(op)->bare == BARE_IMPLICIT &&
        (!roots->inherited.settings.sees_frees || address_within(lock, call->sp, STACK_REACH)))
        list_bare_lock(roots, lock, BARE_BORN);
    return true;
}
