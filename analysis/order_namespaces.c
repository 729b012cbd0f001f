/* Creates and releases the order graph's address spaces, and passes history on to forks.
 *
 * A fork copies nothing at first. When it uses a lock, it takes the requests for that lock that its
 * ancestors made before it left them, which is all that a search from there can reach. */
#include "analysis/order_store.h"

/* A fork keeps its ancestors' history alive. The most distant of this many takes a copy of all that
 * lies beyond it, so that a program which forks and exits for ever does not pile them up. */
enum { ANCESTORS_KEPT = 8 };

typedef struct {
    LockNamespace *space;
    const LockNamespace *ancestor;
    uint64_t forked_at;
} Inheritance;

static bool is_known_to_ancestor(const LockNamespace *space, Address address)
{
    for (const LockNamespace *ancestor = space->parent; ancestor; ancestor = ancestor->parent)
        if (living_lock(ancestor, address))
            return true;
    return false;
}

void namespaces_end_copy(LockNamespace *space, Address address, uint64_t sequence)
{
    if (is_known_to_ancestor(space, address) && !g_hash_table_contains(space->ended, address))
        space->graph->ended_copies +=
            g_hash_table_insert(space->ended, (gpointer)address, GSIZE_TO_POINTER(sequence));
}

/* Whether a space's copy of an ancestor's lock has ended. A lock without a tag shows this in no
 * other way. */
static bool copy_has_ended(const LockNamespace *space, const LockNamespace *ancestor,
                           Address address)
{
    for (uint64_t until = UINT64_MAX; space != ancestor; space = space->parent) {
        gpointer sequence;
        if (g_hash_table_lookup_extended(space->ended, address, NULL, &sequence) &&
            GPOINTER_TO_SIZE(sequence) <= until)
            return true;
        until = space->forked_at;
    }
    return false;
}

/* The fork's copy of an ancestor's lock, or 0 if it has ended. A shared lock stands for itself. */
static LockNo inherited_lock(LockNo lock, void *context)
{
    const Inheritance *inheritance = context;
    const OrderGraph *graph = inheritance->space->graph;
    LockId id = store_lock_id(graph, lock);
    if (id.space != inheritance->ancestor)
        return lock;
    id.space = inheritance->space;
    const LockNo there = living_lock(id.space, id.address);
    if (lock_at(graph, lock)->retired ||
        copy_has_ended(id.space, inheritance->ancestor, id.address) ||
        (there && !lock_matches(lock_at(graph, there), id.tag, id.kind)))
        return 0;
    return locks_intern(&id, inheritance->forked_at);
}

/* `fork` is the lock's own space or one of its ancestors. */
static void inherit_from(Copier *copier, LockNo lock, const LockNamespace *fork)
{
    OrderGraph *graph = copier->graph;
    Lock *own = lock_at(graph, lock);
    const LockNo original = living_lock(fork->parent, own->address);
    const Lock *theirs = lock_at(graph, original);
    if (!original || !lock_matches(theirs, own->tag, own->kind) ||
        copy_has_ended(own->space, fork->parent, own->address))
        return;
    if (theirs->serial <= fork->last_before_fork)
        own->serial = theirs->serial;
    own->disowned |= theirs->disowned;
    *(Inheritance *)copier->context = (Inheritance){own->space, fork->parent, fork->forked_at};
    EACH_CHAIN_OF (graph, chain, original)
        if (store_has_room(graph))
            copy_occurrences(copier, chain, fork->forked_at);
}

void namespaces_inherit(OrderGraph *graph)
{
    if (graph->to_inherit->len == 0)
        return;
    Inheritance inheritance = {0};
    Copier copier = {graph, inherited_lock, &inheritance, true, NULL};
    while (graph->to_inherit->len > 0) {
        const LockNo lock = g_array_index(graph->to_inherit, LockNo, --graph->to_inherit->len);
        for (const LockNamespace *space = lock_at(graph, lock)->space; space && space->parent;
             space = space->parent)
            inherit_from(&copier, lock, space);
    }
    copier_clear(&copier);
}

static void forget_ended_copies(LockNamespace *space)
{
    space->graph->ended_copies -= g_hash_table_size(space->ended);
    g_hash_table_remove_all(space->ended);
}

static void leave_ancestors(LockNamespace *space)
{
    for (const LockNamespace *fork = space; fork->parent; fork = fork->parent) {
        Inheritance inheritance = {space, fork->parent, fork->forked_at};
        const Index *locks = &fork->parent->locks;
        for (uint32_t slot = 0; slot < locks->size; slot++)
            if (locks->slots[slot].number && store_has_room(space->graph))
                inherited_lock(locks->slots[slot].number, &inheritance);
    }
    namespaces_inherit(space->graph);
    forget_ended_copies(space);
    lock_namespace_release(g_steal_pointer(&space->parent));
}

LockNamespace *lock_namespace_new(OrderGraph *graph, LockNamespace *parent, uint64_t sequence,
                                  void *label, GDestroyNotify free_label)
{
    LockSerial last_before_fork = graph->last_lock_serial;
    /* Ancestors with no history need not be kept alive. */
    while (parent && parent->locks.used + g_hash_table_size(parent->ended) == 0) {
        sequence = parent->forked_at;
        last_before_fork = parent->last_before_fork;
        parent = parent->parent;
    }
    if (parent)
        parent->references++;
    LockNamespace *distant = parent;
    for (int count = 1; distant && count < ANCESTORS_KEPT; count++)
        distant = distant->parent;
    if (distant && distant->parent)
        leave_ancestors(distant);
    const LockNamespace space = {.graph = graph,
                                 .parent = parent,
                                 .forked_at = sequence,
                                 .last_before_fork = last_before_fork,
                                 .ended = g_hash_table_new(hash_word, NULL),
                                 .label = label,
                                 .free_label = free_label,
                                 .references = 1};
    return g_memdup2(&space, sizeof space);
}

void lock_namespace_release(LockNamespace *space)
{
    while (space && --space->references == 0) {
        LockNamespace *parent = space->parent;
        locks_remove_all(space);
        forget_ended_copies(space);
        g_hash_table_unref(space->ended);
        if (space->free_label)
            space->free_label(space->label);
        store_trim(space->graph);
        g_free(space);
        space = parent;
    }
}

void *lock_namespace_label(const LockNamespace *space)
{
    return space->label;
}
