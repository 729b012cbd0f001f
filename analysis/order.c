/* Follows what each thread holds, and enters its requests in the order graph: exactly, with merged
 * gates, or, once the graph is full, only for as long as it takes to search them. */
#include "analysis/order_store.h"

typedef struct {
    Acquisition acquisition;
    Path path; /* with its serial, a cache; it is that of the entry below for a repeated lock */
    uint32_t serial;
} Held;

struct HoldStack {
    Held *held;
    size_t count, capacity;
    uint64_t site_collections; /* the graph's count when the paths were cached */
};

OrderGraph *order_new(const OrderSettings *settings)
{
    OrderGraph *graph = g_new0(OrderGraph, 1);
    graph->settings = *settings;
    store_init(graph);
    return graph;
}

void order_free(OrderGraph *graph)
{
    store_clear(graph);
    g_free(graph);
}

void order_observe_cycles(OrderGraph *graph, void (*observe)(const Cycle *, void *), void *context)
{
    graph->observe = observe;
    graph->observer = context;
}

HoldStack *hold_stack_new(void)
{
    return g_new0(HoldStack, 1);
}

void hold_stack_free(HoldStack *holds)
{
    g_free(holds->held);
    g_free(holds);
}

static bool same_lock(const LockId *a, const LockId *b)
{
    return a->address == b->address && a->space == b->space && a->tag == b->tag;
}

void hold_stack_set(HoldStack *holds, size_t depth, const Acquisition *acquisition)
{
    if (depth > holds->count)
        return;
    if (depth == holds->capacity) {
        holds->capacity = 2 * depth + 2;
        holds->held = g_renew(Held, holds->held, holds->capacity);
    }
    Held *held = &holds->held[depth];
    /* A loop takes the same outer lock again and again, so what was worked out for it is kept. */
    if (depth == holds->count || !same_lock(&held->acquisition.lock, &acquisition->lock) ||
        held->acquisition.mode != acquisition->mode ||
        held->acquisition.tried != acquisition->tried ||
        held->acquisition.site != acquisition->site)
        *held = (Held){.acquisition = *acquisition};
    held->acquisition.across_create = acquisition->across_create;
    holds->count = depth + 1;
}

const Acquisition *hold_stack_at(const HoldStack *holds, size_t depth)
{
    return depth < holds->count ? &holds->held[depth].acquisition : NULL;
}

bool hold_stack_has_across_create(const HoldStack *holds, size_t depth, Address lock)
{
    for (size_t i = 0; i < MIN(depth, holds->count); i++)
        if (holds->held[i].acquisition.across_create &&
            holds->held[i].acquisition.lock.address == lock)
            return true;
    return false;
}

static PathLock path_lock(LockNo lock, const Acquisition *acquisition)
{
    return (PathLock){lock, acquisition->mode, acquisition->tried, acquisition->site};
}

static LockNo known_lock(const LockId *id)
{
    const LockNo lock = living_lock(id->space, id->address);
    return lock && lock_matches(lock_at(id->space->graph, lock), id->tag, id->kind) ? lock : 0;
}

static bool add_and_search(OrderGraph *graph, Path path, Occurrence *occurrence)
{
    occurrence->sites = path.sites;
    const OccurrenceNo added = store_occurrence(graph, path.chain, occurrence);
    if (added)
        search_cycles(graph, path.chain, added);
    return added != 0;
}

static bool is_cached(const OrderGraph *graph, const Held *held)
{
    const Chain *chain = chain_at(graph, held->path.chain);
    return held->path.chain && chain->serial == held->serial &&
           !lock_at(graph, chain->lock)->retired;
}

/* Whether a hold is of a lock that is held further down too. In a deep stack only the two ends are
 * looked at; a repeat that is missed just makes the search look at more locks. */
static bool is_repeat(const Held *held, size_t depth)
{
    for (size_t i = 0; i < MIN(depth, MOST_MERGED_HOLDS); i++)
        if (same_lock(&held[i].acquisition.lock, &held[depth].acquisition.lock) ||
            same_lock(&held[depth - 1 - i].acquisition.lock, &held[depth].acquisition.lock))
            return true;
    return false;
}

/* How many of the holds below the request have their paths cached. */
static size_t count_cached(const OrderGraph *graph, HoldStack *holds)
{
    size_t count = holds->count - 1;
    if (holds->site_collections != graph->site_collections) {
        holds->site_collections = graph->site_collections;
        for (size_t depth = 0; depth <= count; depth++)
            holds->held[depth].path = (Path){0};
    }
    while (count > 0 && !is_cached(graph, &holds->held[count - 1]))
        count--;
    return count;
}

/* This may remove chains, since a new lock retires the one that was at its address. */
static void intern_locks(OrderGraph *graph, const HoldStack *holds, size_t from, uint64_t sequence)
{
    for (size_t depth = from; depth < holds->count; depth++)
        locks_intern(&holds->held[depth].acquisition.lock, sequence);
    namespaces_inherit(graph);
}

static News add_exactly(OrderGraph *graph, HoldStack *holds, Occurrence *occurrence)
{
    intern_locks(graph, holds, count_cached(graph, holds), occurrence->sequence);
    Held *const held = holds->held;
    const size_t top = holds->count - 1;
    for (size_t depth = count_cached(graph, holds); depth <= top; depth++) {
        const PathLock next =
            path_lock(known_lock(&held[depth].acquisition.lock), &held[depth].acquisition);
        const Path below = depth > 0 ? held[depth - 1].path : (Path){0};
        /* Two of the locks claim one address, so the holds make no sense. */
        if (!next.lock)
            return NEWS_FRESH;
        held[depth].path =
            depth < top && is_repeat(held, depth) ? below : store_extend(graph, below, &next);
        held[depth].serial = chain_at(graph, held[depth].path.chain)->serial;
    }
    return add_and_search(graph, held[top].path, occurrence) ? NEWS_FRESH : NEWS_REPEATED;
}

/* Leaves out the holds that the graph does not know. Fails if it does not know the request's lock.
 */
static bool look_up(const HoldStack *holds, ShortRequest *request)
{
    const size_t top = holds->count - 1;
    request->holds = 0;
    for (size_t depth = 0; depth <= top; depth++) {
        const Acquisition *acquisition = &holds->held[depth].acquisition;
        const LockNo lock = known_lock(&acquisition->lock);
        request->locks[request->holds] = path_lock(lock, acquisition);
        request->holds += depth < top && lock && !is_repeat(holds->held, depth);
    }
    return request->locks[request->holds].lock != 0;
}

static News add_merging(OrderGraph *graph, const HoldStack *holds, Occurrence *occurrence)
{
    ShortRequest request;
    Path paths[MOST_MERGED_HOLDS];
    intern_locks(graph, holds, 0, occurrence->sequence);
    const size_t count = look_up(holds, &request) ? merge_request(graph, &request, paths) : 0;
    bool is_news = false;
    for (size_t i = 0; i < count; i++)
        is_news |= add_and_search(graph, paths[i], occurrence);
    return is_news ? NEWS_FRESH : count > 1 ? NEWS_COVERED : NEWS_REPEATED;
}

static bool may_close_cycle(const OrderGraph *graph, const ShortRequest *request)
{
    const LockNo wanted = request->locks[request->holds].lock;
    for (size_t i = 0; i < request->holds; i++)
        if (!rank_ascends(graph, request->locks[i].lock, wanted))
            return true;
    return lock_at(graph, wanted)->writer_first;
}

/* A hold that the graph does not know is neither on a cycle there nor a gate of one. */
static void search_without_adding(OrderGraph *graph, const HoldStack *holds, Occurrence *occurrence)
{
    ShortRequest request;
    if (holds->count > LONGEST_SHORT_CHAIN || !look_up(holds, &request) ||
        !may_close_cycle(graph, &request))
        return;
    const uint32_t kept = graph->chains.used;
    const Path path = merge_path(graph, &request, ALL_HOLDS);
    occurrence->sites = path.sites;
    search_cycles(graph, path.chain, store_push_occurrence(graph, path.chain, occurrence));
    store_pop_occurrence(graph, path.chain);
    for (ChainNo chain = path.chain; graph->chains.used > kept;) {
        const ChainNo parent = chain_at(graph, chain)->parent;
        store_remove_chain(graph, chain);
        chain = parent;
    }
}

News order_request(OrderGraph *graph, HoldStack *holds, size_t depth,
                   const Acquisition *acquisition, StackId stack, Moment *moment, uint64_t sequence)
{
    if (depth > holds->count)
        return NEWS_FRESH;
    hold_stack_set(holds, depth, acquisition);
    store_collect_site_lists(graph);
    Occurrence occurrence = {.moment = moment, .sequence = sequence, .stack = stack};
    if (!store_has_room(graph)) {
        search_without_adding(graph, holds, &occurrence);
        return NEWS_NOT_KEPT;
    }
    const bool may_merge = merge_has_begun(graph) && depth >= 2 && depth <= MOST_MERGED_HOLDS;
    return may_merge ? add_merging(graph, holds, &occurrence)
                     : add_exactly(graph, holds, &occurrence);
}
