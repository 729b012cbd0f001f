/* Finds the locks that are on cycles as edges are added. The method is that of Pearce and Kelly:
 * locks keep a topological order, so an edge that agrees with it costs nothing, and one that does
 * not is searched only between its ends. The locks of a cycle merge into a Component, which then
 * takes one place in the order. */
#include "analysis/order_store.h"

#include "base/each.h"

/* The spacing leaves room to put a lock in before another without a search. */
enum { RANK_SPACING = 1024, FEW_NEIGHBOURS = 16 };

static const uint64_t ADDRESS_BITS = (1ULL << 57) - 1;

typedef enum { FORWARD, BACKWARD } Direction;

/* Any order is right for a lock with no edges. Programs that nest many locks of one kind tend to
 * go by index or by address, and then no edge ever disagrees with this one. */
Rank rank_first_guess(OrderGraph *graph, Address lock)
{
    const int64_t coarse = (int64_t)(address_value(lock) & ADDRESS_BITS) * 4;
    graph->last_rank = MAX(graph->last_rank, coarse);
    return (Rank){coarse, ++graph->serial};
}

static Rank rank_last(OrderGraph *graph)
{
    return (Rank){graph->last_rank += RANK_SPACING, ++graph->serial};
}

static Rank *rank_of(const OrderGraph *graph, LockNo number)
{
    Lock *lock = lock_at(graph, number);
    return lock->component ? &lock->component->rank : &lock->rank;
}

static int compare_ranks(const void *first, const void *second)
{
    const Rank *a = first, *b = second;
    if (a->coarse != b->coarse)
        return a->coarse < b->coarse ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static gint compare_locks(gconstpointer a, gconstpointer b, gpointer graph)
{
    return compare_ranks(rank_of(graph, *(const LockNo *)a), rank_of(graph, *(const LockNo *)b));
}

typedef struct {
    OrderGraph *graph;
    Rank low, high;
    GArray *found; /* of LockNo */
    size_t steps_left;
    bool whole_components;
} Traversal;

static void take(Traversal *traversal, LockNo number)
{
    lock_at(traversal->graph, number)->mark = traversal->graph->mark;
    g_array_append_val(traversal->found, number);
}

static void visit(Traversal *traversal, LockNo number)
{
    const Lock *lock = lock_at(traversal->graph, number);
    const Rank *rank = rank_of(traversal->graph, number);
    if (lock->mark == traversal->graph->mark || compare_ranks(rank, &traversal->low) < 0 ||
        compare_ranks(rank, &traversal->high) > 0)
        return;
    if (!lock->component || !traversal->whole_components)
        take(traversal, number);
    else
        EACH (const LockNo, member, lock->component->members)
            take(traversal, *member);
}

static bool spend_step(Traversal *traversal)
{
    traversal->steps_left -= traversal->steps_left > 0;
    return traversal->steps_left > 0;
}

/* The requests under a chain, looking through locks that were only tried. */
static void visit_children(Traversal *traversal, ChainNo root)
{
    const OrderGraph *graph = traversal->graph;
    for (ChainNo at = chain_at(graph, root)->children; at && spend_step(traversal);) {
        const Chain *chain = chain_at(graph, at);
        if (!chain->tried)
            visit(traversal, chain->lock);
        if (chain->tried && chain->children) {
            at = chain->children;
            continue;
        }
        while (!chain->next_sibling && chain->parent != root)
            chain = chain_at(graph, chain->parent);
        at = chain->next_sibling;
    }
}

static void visit_parents(Traversal *traversal, const Chain *chain)
{
    for (ChainNo below = chain->tried ? 0 : chain->parent; below;) {
        const Chain *held = chain_at(traversal->graph, below);
        visit(traversal, held->lock);
        below = held->tried ? held->parent : 0;
    }
}

static void visit_neighbours(Traversal *traversal, LockNo lock, Direction direction)
{
    EACH_CHAIN_OF (traversal->graph, chain, lock) {
        if (!spend_step(traversal))
            return;
        if (direction == FORWARD)
            visit_children(traversal, chain);
        else
            visit_parents(traversal, chain_at(traversal->graph, chain));
    }
}

static Traversal begin_traversal(OrderGraph *graph, Rank low, Rank high, size_t steps)
{
    store_new_mark(graph);
    return (Traversal){graph, low, high, g_array_new(false, false, sizeof(LockNo)), steps, false};
}

/* Everything reachable between the two ranks, by rank. It carries the graph's latest mark. */
static GArray *reach(OrderGraph *graph, LockNo start, Direction direction, Rank low, Rank high)
{
    Traversal traversal = begin_traversal(graph, low, high, SIZE_MAX);
    traversal.whole_components = true;
    visit(&traversal, start);
    for (guint i = 0; i < traversal.found->len; i++)
        visit_neighbours(&traversal, g_array_index(traversal.found, LockNo, i), direction);
    g_array_sort_with_data(traversal.found, compare_locks, graph);
    return traversal.found;
}

static void join_component(OrderGraph *graph, LockNo number, Component *component)
{
    rank_remove_lock(graph, number);
    lock_at(graph, number)->component = component;
    lock_at(graph, number)->member_index = component->members->len;
    g_array_append_val(component->members, number);
}

/* Moves a lock with few neighbours, such as a short-lived one, past `other` if none of them is in
 * the way. If only members of the other's component are, the lock is on a cycle with them. */
static bool move_past(OrderGraph *graph, LockNo lock, Direction direction, LockNo other, Rank to)
{
    if (lock_at(graph, lock)->component)
        return false;
    const Rank from = *rank_of(graph, lock);
    Traversal traversal = begin_traversal(graph, direction == FORWARD ? from : to,
                                          direction == FORWARD ? to : from, FEW_NEIGHBOURS);
    visit_neighbours(&traversal, lock, direction);
    g_autoptr(GArray) in_the_way = traversal.found;
    Component *component = lock_at(graph, other)->component;
    if (traversal.steps_left == 0)
        return false;
    EACH (const LockNo, neighbour, in_the_way)
        if (!component || lock_at(graph, *neighbour)->component != component)
            return false;
    if (in_the_way->len > 0)
        join_component(graph, lock, component);
    else
        *rank_of(graph, lock) = to;
    return true;
}

static void merge(OrderGraph *graph, const GArray *locks)
{
    Component *largest = NULL;
    EACH (const LockNo, number, locks) {
        Component *component = lock_at(graph, *number)->component;
        if (component && (!largest || component->members->len > largest->members->len))
            largest = component;
    }
    if (!largest) {
        largest = g_new0(Component, 1);
        largest->members = g_array_new(false, false, sizeof(LockNo));
    }
    EACH (const LockNo, number, locks)
        if (lock_at(graph, *number)->component != largest)
            join_component(graph, *number, largest);
}

/* Appends the distinct Rank pointers of the locks. */
static void add_places(const OrderGraph *graph, const GArray *locks, GPtrArray *places)
{
    EACH (const LockNo, number, locks) {
        Rank *place = rank_of(graph, *number);
        if (places->len == 0 || g_ptr_array_index(places, places->len - 1) != place)
            g_ptr_array_add(places, place);
    }
}

/* Moves the locks that carry the latest mark, or a component with it, from one array to another. */
static void split_marked(OrderGraph *graph, GArray *locks, GArray *marked)
{
    guint kept = 0;
    EACH (const LockNo, number, locks) {
        if (lock_at(graph, *number)->mark != graph->mark)
            g_array_index(locks, LockNo, kept++) = *number;
        else if (marked)
            g_array_append_val(marked, *number);
    }
    g_array_set_size(locks, kept);
}

/* What leads to `from` takes the lowest of the ranks in play, and what follows `to` the highest.
 * Whatever does both is on the new cycle, and goes between. */
static void reorder(OrderGraph *graph, LockNo from, LockNo to)
{
    const Rank low = *rank_of(graph, to), high = *rank_of(graph, from);
    g_autoptr(GArray) after = reach(graph, to, FORWARD, low, high);
    g_autoptr(GArray) before = reach(graph, from, BACKWARD, low, high);
    g_autoptr(GArray) cycle = g_array_new(false, false, sizeof(LockNo));
    split_marked(graph, after, cycle);
    store_new_mark(graph);
    EACH (const LockNo, number, cycle)
        lock_at(graph, *number)->mark = graph->mark;
    split_marked(graph, before, NULL);

    g_autoptr(GPtrArray) places = g_ptr_array_new();
    add_places(graph, before, places);
    const guint cycle_start = places->len;
    add_places(graph, cycle, places);
    const guint cycle_end = places->len;
    add_places(graph, after, places);
    g_autoptr(GArray) ranks = g_array_sized_new(false, false, sizeof(Rank), places->len);
    EACH_POINTER (const Rank, place, places)
        g_array_append_vals(ranks, place, 1);
    g_array_sort(ranks, compare_ranks);
    EACH_POINTER (Rank, place, places)
        *place = g_array_index(ranks, Rank, place_index);
    if (cycle_end > cycle_start) {
        merge(graph, cycle);
        *rank_of(graph, from) = g_array_index(ranks, Rank, cycle_start);
    }
}

bool rank_ascends(const OrderGraph *graph, LockNo from, LockNo to)
{
    return compare_ranks(rank_of(graph, from), rank_of(graph, to)) < 0;
}

void rank_add_edge(OrderGraph *graph, LockNo from, LockNo to)
{
    const Rank target = *rank_of(graph, to);
    if (compare_ranks(rank_of(graph, from), &target) <= 0 ||
        move_past(graph, from, BACKWARD, to, (Rank){target.coarse - 1, ++graph->serial}) ||
        move_past(graph, to, FORWARD, from, rank_last(graph)))
        return;
    reorder(graph, from, to);
}

void rank_remove_lock(OrderGraph *graph, LockNo lock)
{
    Component *component = g_steal_pointer(&lock_at(graph, lock)->component);
    if (!component)
        return;
    const guint index = lock_at(graph, lock)->member_index;
    const LockNo last = g_array_index(component->members, LockNo, component->members->len - 1);
    lock_at(graph, last)->member_index = index;
    g_array_remove_index_fast(component->members, index);
    if (component->members->len == 0) {
        g_array_unref(component->members);
        g_free(component);
    }
}
