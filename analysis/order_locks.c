/* Adds locks to the order graph when they are first seen, and removes them after they have ended.
 */
#include "analysis/order_store.h"

/* A retired lock is kept while it has orders on both sides, as a later edge may close a cycle
 * through it. Beyond this many, the oldest are removed and the orders around them stay. */
enum { RETIRED_LOCKS_KEPT = 4096 };

static LockNo unless_leaving(LockNo lock, void *graph)
{
    return lock_at(graph, lock)->leaving ? 0 : lock;
}

/* Chains of one or two locks stay, as they are few and have counts for merging. */
static void remove_unused_prefixes(OrderGraph *graph, ChainNo number)
{
    for (const Chain *chain; chain = chain_at(graph, number),
                             chain->length > 2 && !chain->children && !chain->occurrences;) {
        const ChainNo parent = chain->parent;
        store_remove_chain(graph, number);
        number = parent;
    }
}

/* Removes a chain and all that start with it. Orders between locks that stay are copied first. */
static void remove_subtree(Copier *copier, ChainNo root)
{
    OrderGraph *graph = copier->graph;
    ChainNo at = root;
    for (ChainNo done = 0; done != root;) {
        const Chain *chain = chain_at(graph, at);
        if (chain->children) {
            at = chain->children;
            continue;
        }
        done = at;
        at = chain->parent;
        if (!lock_at(graph, chain->lock)->leaving)
            copy_occurrences(copier, done, UINT64_MAX);
        store_remove_chain(graph, done);
    }
    remove_unused_prefixes(graph, at);
}

/* A chain's number may be reused meanwhile, but only by a copy, and copies are not copied again. */
static void remove_locks(OrderGraph *graph, const LockNo *locks, size_t count)
{
    Copier copier = {graph, unless_leaving, graph, false, NULL};
    for (size_t i = 0; i < count; i++)
        lock_at(graph, locks[i])->leaving = true;
    for (size_t i = 0; i < count; i++) {
        while (lock_at(graph, locks[i])->chains)
            remove_subtree(&copier, lock_at(graph, locks[i])->chains);
        if (lock_at(graph, locks[i])->retired)
            g_hash_table_remove(graph->retired_index, GUINT_TO_POINTER(locks[i]));
        store_remove_lock(graph, locks[i]);
    }
    copier_clear(&copier);
}

/* Moves the locks of one space, or of all if that is NULL, from a queue of RetiredLock. */
static void take_retired(const OrderGraph *graph, GQueue *queue, const LockNamespace *space,
                         GArray *locks)
{
    for (GList *link = queue->head, *next; link; link = next) {
        const LockNo lock = ((const RetiredLock *)link->data)->lock;
        next = link->next;
        if (!space || lock_at(graph, lock)->space == space) {
            g_array_append_val(locks, lock);
            g_queue_delete_link(queue, link);
        }
    }
}

static bool starts_long_chain(const OrderGraph *graph, LockNo lock)
{
    EACH_CHAIN_OF (graph, number, lock)
        if (chain_at(graph, number)->starts_long)
            return true;
    return false;
}

/* Removing a lock copies all that was taken under it, so those of long chains go in batches. */
static void remove_retired(OrderGraph *graph, RetiredLock *retired)
{
    const LockNo lock = retired->lock;
    if (!starts_long_chain(graph, lock)) {
        remove_locks(graph, &lock, 1);
        return;
    }
    g_queue_push_tail(&graph->awaiting_removal, retired);
    if (graph->awaiting_removal.length < graph->long_chains / 4)
        return;
    g_autoptr(GArray) locks = g_array_new(false, false, sizeof(LockNo));
    take_retired(graph, &graph->awaiting_removal, NULL, locks);
    remove_locks(graph, (const LockNo *)(void *)locks->data, locks->len);
}

static bool has_orders_on_both_sides(const OrderGraph *graph, LockNo lock)
{
    bool requested = false, held = false;
    EACH_CHAIN_OF (graph, number, lock) {
        requested |= chain_at(graph, number)->occurrences != 0;
        held |= chain_at(graph, number)->children != 0;
    }
    return requested && held;
}

void order_retire(LockNamespace *space, Address address, uint64_t sequence)
{
    OrderGraph *graph = space->graph;
    const LockNo lock = living_lock(space, address);
    namespaces_end_copy(space, address, sequence);
    if (!lock)
        return;
    index_remove(&space->locks, index_hash(address_value(address)), lock);
    const bool is_needed = has_orders_on_both_sides(graph, lock);
    if (!is_needed && !starts_long_chain(graph, lock)) {
        remove_locks(graph, &lock, 1);
        return;
    }
    RetiredLock *retired = g_memdup2(&(RetiredLock){lock, sequence}, sizeof(RetiredLock));
    lock_at(graph, lock)->retired = true;
    g_hash_table_insert(graph->retired_index, GUINT_TO_POINTER(lock), retired);
    g_queue_push_tail(&graph->retired, retired);
    if (graph->retired.length > RETIRED_LOCKS_KEPT)
        remove_retired(graph, g_queue_pop_head(&graph->retired));
}

void locks_remove_all(LockNamespace *space)
{
    OrderGraph *graph = space->graph;
    g_autoptr(GArray) locks = g_array_new(false, false, sizeof(LockNo));
    for (uint32_t slot = 0; slot < space->locks.size; slot++)
        if (space->locks.slots[slot].number)
            g_array_append_val(locks, space->locks.slots[slot].number);
    index_clear(&space->locks);
    take_retired(graph, &graph->retired, space, locks);
    take_retired(graph, &graph->awaiting_removal, space, locks);
    remove_locks(graph, (const LockNo *)(void *)locks->data, locks->len);
}

LockNo locks_intern(const LockId *id, uint64_t sequence)
{
    OrderGraph *graph = id->space->graph;
    LockNo lock = living_lock(id->space, id->address);
    if (lock && lock_matches(lock_at(graph, lock), id->tag, id->kind))
        return lock;
    if (lock)
        order_retire(id->space, id->address, sequence);
    lock = store_add_lock(id);
    index_add(&id->space->locks, index_hash(address_value(id->address)), lock);
    if (id->space->parent)
        g_array_append_val(graph->to_inherit, lock);
    return lock;
}

/* It is recorded even when the graph is full if the lock is there, or its old orders would count.
 */
void order_disown(const LockId *lock, uint64_t sequence)
{
    OrderGraph *graph = lock->space->graph;
    if (!living_lock(lock->space, lock->address) && !store_has_room(graph))
        return;
    const LockNo number = locks_intern(lock, sequence);
    lock_at(graph, number)->disowned = true;
    namespaces_inherit(graph);
}

LockSerial order_lock_serial(const LockNamespace *space, Address address)
{
    const LockNo lock = living_lock(space, address);
    return lock ? lock_at(space->graph, lock)->serial : 0;
}

StackId order_first_site(LockNamespace *space, Address address)
{
    const OrderGraph *graph = space->graph;
    StackId first = NO_STACK;
    EACH_CHAIN_OF (graph, chain, living_lock(space, address))
        EACH_OCCURRENCE_OF (graph, occurrence, chain)
            first = site_list_at(graph, occurrence_at(graph, occurrence)->sites)->site;
    return first;
}
