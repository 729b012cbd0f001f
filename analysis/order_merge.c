/* Decides whether a request is recorded with its exact set of holds, or pair by pair with merged
 * gates (see base/merged_gates.h). */
#include "analysis/order_store.h"

Path merge_path(OrderGraph *graph, const ShortRequest *request, HoldSet holds)
{
    Path path = {0};
    for (size_t i = 0; i <= request->holds; i++)
        if (i == request->holds || holds >> i & 1)
            path = store_extend(graph, path, &request->locks[i]);
    return path;
}

/* The chain of one hold and the request. */
static ChainNo pair_with(OrderGraph *graph, const ShortRequest *request, size_t hold)
{
    const PathLock *held = &request->locks[hold], *wanted = &request->locks[request->holds];
    return store_chain(graph, store_chain(graph, 0, held->lock, held->mode, false), wanted->lock,
                       wanted->mode, wanted->tried);
}

static bool has_chain(const OrderGraph *graph, const ShortRequest *request)
{
    ChainNo chain = 0;
    for (size_t i = 0; i <= request->holds && (chain || i == 0); i++)
        chain = store_find_chain(graph, chain, request->locks[i].lock, request->locks[i].mode,
                                 request->locks[i].tried);
    return chain != 0;
}

/* A new set counts against the pair that it ends with. */
static bool stays_exact(OrderGraph *graph, const ShortRequest *request)
{
    if (!merge_has_begun(graph) || request->holds < 2 || has_chain(graph, request))
        return true;
    const ChainNo number = pair_with(graph, request, request->holds - 1);
    Chain *pair = chain_at(graph, number);
    if (pair->exact_sets == EXACT_SETS_PER_PAIR)
        return false;
    pair->exact_sets++;
    return true;
}

size_t merge_request(OrderGraph *graph, const ShortRequest *request, Path paths[MOST_MERGED_HOLDS])
{
    if (stays_exact(graph, request)) {
        paths[0] = merge_path(graph, request, ALL_HOLDS);
        return 1;
    }
    const size_t holds = request->holds;
    HoldKey keys[MOST_MERGED_HOLDS];
    for (size_t i = 0; i < holds; i++)
        keys[i] = hold_key(lock_at(graph, request->locks[i].lock)->serial,
                           request->locks[i].mode == MODE_READ);
    for (size_t i = 0; i < holds; i++) {
        MergedGates *gates = store_merged_gates(graph, pair_with(graph, request, i));
        paths[i] = merge_path(graph, request, merged_gates_narrow(gates, keys, holds, i));
    }
    return holds;
}
