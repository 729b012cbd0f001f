/* Fetches into the cache the records that coming requests will need. In a large graph each request
 * follows a few references into main memory, one after another; here those of several overlap.
 * Each call takes several hints one step further. A wrong guess only wastes a fetch. */
#include "analysis/order_store.h"

/* A graph with fewer chains stays in the cache. */
enum { FEWEST_CHAINS_PREFETCHED = 1 << 12 };
/* How many calls lie between one step of a hint and its next. */
enum { STEP = ORDER_PREFETCH_DISTANCE / 4 };

/* GCC takes a function that only prefetches to have no effect, and drops the calls to it. */
#define PREFETCHER static inline __attribute__((always_inline)) void

static Hint *hint_at(OrderGraph *graph, unsigned age)
{
    return &graph->hints[(graph->hints_given - age) % ORDER_PREFETCH_DISTANCE];
}

PREFETCHER prefetch_slot(const Index *index, uint32_t hash)
{
    enum { SLOTS_PROBED = 4 };
    if (!index->size)
        return;
    const uint32_t home = index_home(index, hash);
    __builtin_prefetch(&index->slots[home]);
    __builtin_prefetch(&index->slots[(home + SLOTS_PROBED) & (index->size - 1)]);
}

PREFETCHER prefetch_chain(const OrderGraph *graph, ChainNo number)
{
    __builtin_prefetch(chain_at(graph, number));
    __builtin_prefetch(&chain_at(graph, number)->exact_sets);
}

PREFETCHER prefetch_lock(const OrderGraph *graph, const LockNamespace *space, Hint *hint)
{
    uint32_t slot = index_home(&space->locks, hint->hash);
    hint->lock = index_next(&space->locks, hint->hash, &slot);
    __builtin_prefetch(lock_at(graph, hint->lock));
    __builtin_prefetch(&lock_at(graph, hint->lock)->chain_count);
}

/* Only the first two locks of a chain are followed; it is pairs that make a graph large. */
PREFETCHER prefetch_chains(const OrderGraph *graph, const Hint *hint, const Hint *before)
{
    const Lock *lock = lock_at(graph, hint->lock);
    prefetch_chain(graph, hint->depth == 0 ? lock->outermost : lock->chains);
    if (hint->depth == 1 && before->depth == 0)
        prefetch_slot(&graph->chain_index,
                      index_hash(chain_key_from(lock_at(graph, before->lock)->outermost, hint->lock,
                                                hint->mode, false)));
}

PREFETCHER prefetch_neighbour(const OrderGraph *graph, const Hint *hint)
{
    const Lock *lock = lock_at(graph, hint->lock);
    if (hint->depth == 0)
        prefetch_chain(graph, chain_at(graph, lock->outermost)->children);
    else if (lock->chain_count <= LISTED_CHAINS)
        prefetch_chain(graph, chain_at(graph, lock->chains)->next_of_lock);
}

bool order_prefetch(const LockNamespace *space, size_t depth, Address lock, LockMode mode)
{
    OrderGraph *graph = space->graph;
    if (graph->chains.used < FEWEST_CHAINS_PREFETCHED)
        return false;
    graph->hints_given++;
    *hint_at(graph, 0) = (Hint){index_hash(address_value(lock)), 0, (uint32_t)depth, mode};
    prefetch_slot(&space->locks, hint_at(graph, 0)->hash);
    prefetch_lock(graph, space, hint_at(graph, STEP));
    prefetch_chains(graph, hint_at(graph, 2 * STEP), hint_at(graph, 2 * STEP + 1));
    prefetch_neighbour(graph, hint_at(graph, 3 * STEP));
    return true;
}
