/* Remembers which pairs of locks a thread has told of, and under which gates, so that a thread that
 * takes ever new sets of the same locks soon has nothing more to tell (see base/merged_gates.h).
 *
 * A thread has this table only once the order graph has had to merge its sets. The table may
 * forget, which only repeats an event. */
#pragma once

#include "breakpoints/recorder/memory.h"

enum { PAIR_PROBES = 8 };

/* A request, seen as one pair for each of the locks that are held. */
typedef struct {
    PairEntry *table;
    uint64_t mask, epoch, request;
    size_t count;
    HoldKey holds[MOST_MERGED_HOLDS];
} Pairs;

/* The new table is empty. */
static inline void grow_pairs(Roots *roots, ThreadState *thread)
{
    const uint64_t size = thread->pairs ? piece_size(thread->pairs_piece) * 4 : FIRST_PAIRS;
    PairEntry *table =
        size <= LARGEST_PAIRS ? grow_piece(roots, thread, &thread->pairs_piece, size) : NULL;
    if (!table)
        return;
    thread->pairs = table;
    __atomic_store_n(&thread->pair_mask, size / sizeof(PairEntry) - 1, __ATOMIC_RELEASE);
}

/* Fails if the request can only be told with its exact set. */
HOT bool list_pairs(const ThreadState *thread, Op op, Address lock, uint64_t tag, uint64_t site,
                    Pairs *pairs)
{
    const HoldEntry *base = thread->base;
    pairs->mask = __atomic_load_n(&thread->pair_mask, __ATOMIC_ACQUIRE);
    pairs->count = (size_t)(thread->top - base);
    if (!pairs->mask || pairs->count == 0 || pairs->count > MOST_MERGED_HOLDS)
        return false;
    pairs->table = thread->pairs;
    pairs->epoch = base->chain;
    pairs->request = chain_after(base->chain, lock, tag, op) ^ site;
    for (size_t i = 0; i < pairs->count; i++) {
        const HoldEntry *hold = &base[i + 1];
        pairs->holds[i] =
            hold_key(hash_more(hold->tag, hold->op & OP_ACROSS_CREATE) ^ address_value(hold->lock),
                     op_mode(hold->op) == MODE_READ);
    }
    return true;
}

/* Never 0, which is the key of an unused entry. */
HOT uint64_t pair_key(const Pairs *pairs, size_t hold)
{
    return hash_pair(pairs->request, pairs->holds[hold]) | 1;
}

/* The entry with this key, or else the one that it should replace. */
HOT PairEntry *find_pair(const Pairs *pairs, uint64_t key)
{
    const uint64_t home = seen_slot(key, pairs->mask);
    for (uint64_t probe = 0; probe < PAIR_PROBES; probe++) {
        PairEntry *entry = &pairs->table[(home + probe) & pairs->mask];
        if (entry->key == key || !entry->key || entry->epoch != pairs->epoch)
            return entry;
    }
    return &pairs->table[(home + (key >> 1) % PAIR_PROBES) & pairs->mask];
}

HOT bool is_pair_told(const Pairs *pairs, size_t hold)
{
    const uint64_t key = pair_key(pairs, hold);
    const PairEntry *entry = find_pair(pairs, key);
    return entry->key == key && merged_gates_are_held(&entry->gates, pairs->holds, pairs->count);
}

HOT bool are_pairs_told(const Pairs *pairs)
{
    for (size_t hold = pairs->count; hold-- > 0;)
        if (!is_pair_told(pairs, hold))
            return false;
    return true;
}

static inline PairEntry *claim_pair(const Pairs *pairs, size_t hold)
{
    const uint64_t key = pair_key(pairs, hold);
    PairEntry *entry = find_pair(pairs, key);
    if (entry->key != key) {
        /* A signal handler must not find the new key with the old gates. */
        entry->gates.started = false;
        entry->gates.count = 0;
        SIGNAL_FENCE();
        entry->key = key;
        entry->epoch = pairs->epoch;
        entry->exact_sets = 0;
    }
    return entry;
}

/* Counts a new set against the pair that it ends with. A lone pair loses nothing by merging. */
static inline bool stays_exact(const Pairs *pairs)
{
    PairEntry *entry = claim_pair(pairs, pairs->count - 1);
    if (pairs->count == 1 || entry->exact_sets >= EXACT_SETS_PER_PAIR)
        return false;
    entry->exact_sets++;
    return true;
}

/* Returns the holds that the caller must now tell of for this pair. */
static inline HoldSet narrow_pair(const Pairs *pairs, size_t hold)
{
    return merged_gates_narrow(&claim_pair(pairs, hold)->gates, pairs->holds, pairs->count, hold);
}
