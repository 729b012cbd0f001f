/* A second order graph does the work. A class is a lock there, and each order has its own thread.
 * The number of an order stands in for its stack, and the index of a taking for its site. */
#include "analysis/class_graph.h"

#include "analysis/order.h"
#include "base/each.h"
#include "base/hash.h"

struct ClassGraph {
    OrderGraph *orders;
    LockNamespace *classes;
    GHashTable *repeats; /* a hash of takings -> how many such orders were added */
    unsigned alternatives;
    uint64_t sequence;
    bool (*found)(const GArray *edges, void *context);
    void *context;
};

static bool offer(const Cycle *cycle, void *context)
{
    const ClassGraph *graph = context;
    g_autoptr(GArray) edges = g_array_new(false, false, sizeof(ClassEdge));
    EACH (const CycleEdge, edge, cycle->edges)
        g_array_append_vals(edges, &(ClassEdge){edge->stack, edge->held.site}, 1);
    return graph->found(edges, graph->context);
}

ClassGraph *class_graph_new(bool (*found)(const GArray *edges, void *context), void *context,
                            unsigned alternatives)
{
    ClassGraph *graph = g_new(ClassGraph, 1);
    OrderGraph *orders = order_new(&(OrderSettings){CYCLES_CONCURRENT, false, offer, graph, 0});
    *graph = (ClassGraph){orders,
                          lock_namespace_new(orders, NULL, 0, NULL, NULL),
                          g_hash_table_new(NULL, NULL),
                          alternatives,
                          .found = found,
                          context};
    return graph;
}

void class_graph_free(ClassGraph *graph)
{
    lock_namespace_release(graph->classes);
    order_free(graph->orders);
    g_hash_table_unref(graph->repeats);
    g_free(graph);
}

/* A class that is held twice counts once, by the hold that keeps most others out. */
static size_t list_takings(const ClassGraph *graph, const ClassOrder *order, Acquisition *listed)
{
    size_t count = 0;
    for (size_t i = 0; i <= order->holds; i++) {
        const ClassTaking *taking = &order->takings[i];
        const Address address = address_of(taking->class);
        size_t at = 0;
        while (at < count && listed[at].lock.address != address)
            at++;
        if (at < count && i == order->holds)
            return 0;
        if (at == count || listed[at].mode == MODE_READ)
            listed[at] = (Acquisition){{graph->classes, address, .kind = OBJECT_RWLOCK,
                                        .writer_first = taking->writer_first},
                                       taking->mode,
                                       .site = (StackId)i};
        count += at == count;
    }
    return count;
}

static bool is_one_too_many(ClassGraph *graph, const Acquisition *takings, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hash_pair(hash, address_value(takings[i].lock.address) << 2 | takings[i].mode);
    const gpointer key = GSIZE_TO_POINTER(hash);
    const unsigned earlier = GPOINTER_TO_UINT(g_hash_table_lookup(graph->repeats, key));
    g_hash_table_insert(graph->repeats, key, GUINT_TO_POINTER(earlier + 1));
    return earlier >= graph->alternatives;
}

void class_graph_add(ClassGraph *graph, const ClassOrder *order, uint32_t number)
{
    Acquisition takings[MOST_CLASS_HOLDS + 1];
    const size_t count = list_takings(graph, order, takings);
    if (count == 0 || is_one_too_many(graph, takings, count))
        return;
    ThreadIdentity *identity = identity_new(0, 0);
    Timeline *timeline = timeline_new(identity, NULL);
    HoldStack *holds = hold_stack_new();
    for (size_t depth = 0; depth + 1 < count; depth++)
        hold_stack_set(holds, depth, &takings[depth]);
    order_request(graph->orders, holds, count - 1, &takings[count - 1], number,
                  timeline_now(timeline), ++graph->sequence);
    hold_stack_free(holds);
    timeline_free(timeline);
    identity_unref(identity);
}

bool class_graph_search_was_cut(const ClassGraph *graph)
{
    return order_summary(graph->orders).search_was_cut;
}
