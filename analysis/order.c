/* The lives of locks in the order graph: first sight, inheritance at a fork, and death. */
#include "analysis/order_store.h"

#include "base/each.h"

/* A dead lock is kept while it has orders on both sides, as a later edge may close a cycle through
 * it. Beyond this many, the oldest are cut out and the orders around them stay. */
enum { GRAVES_KEPT = 4096 };

typedef struct {
    Acquisition acquisition;
    ChainNo chain; /* with its serial, a cache; it is that of the entry below for a repeated lock */
    uint32_t serial;
    SiteListNo sites;
} Held;

struct HoldStack {
    GArray *held;
};

/* A witness with its whole chain spelled out, to be entered again under other locks. */
typedef struct {
    Witness witness;
    GArray *takings; /* outermost first */
    GArray *locks;   /* the LockNo of each */
} Loose;

OrderGraph *order_new(const OrderSettings *settings)
{
    OrderGraph *graph = g_new0(OrderGraph, 1);
    graph->settings = *settings;
    graph->grave_index = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    graph->to_inherit = g_array_new(false, false, sizeof(LockNo));
    store_init(graph);
    return graph;
}

void order_free(OrderGraph *graph)
{
    store_clear(graph);
    g_hash_table_unref(graph->grave_index);
    g_array_unref(graph->to_inherit);
    g_free(graph);
}

OrderSummary order_summary(const OrderGraph *graph)
{
    return graph->summary;
}

static void clear_loose(void *data)
{
    const Loose *loose = data;
    moment_unref(loose->witness.moment);
    g_array_unref(loose->takings);
    g_array_unref(loose->locks);
}

static GArray *loose_array_new(void)
{
    GArray *array = g_array_new(false, false, sizeof(Loose));
    g_array_set_clear_func(array, clear_loose);
    return array;
}

static void loosen(const OrderGraph *graph, ChainNo number, WitnessNo witness, GArray *into)
{
    const Loose loose = {*witness_at(graph, witness),
                         g_array_new(false, false, sizeof(Acquisition)),
                         g_array_new(false, false, sizeof(LockNo))};
    moment_ref(loose.witness.moment);
    for (SiteListNo sites = loose.witness.sites; number; sites = site_list_at(graph, sites)->rest) {
        const Chain *chain = chain_at(graph, number);
        const Acquisition acquisition = {store_lock_id(graph, chain->lock), (LockMode)chain->mode,
                                         chain->tried, .site = site_list_at(graph, sites)->site};
        g_array_prepend_val(loose.takings, acquisition);
        g_array_prepend_val(loose.locks, chain->lock);
        number = chain->parent;
    }
    g_array_append_val(into, loose);
}

/* Enters it again, without the locks whose number is now 0. */
static void fasten(OrderGraph *graph, Loose *loose)
{
    ChainNo chain = 0;
    loose->witness.sites = 0;
    EACH (const Acquisition, acquisition, loose->takings) {
        const LockNo lock = g_array_index(loose->locks, LockNo, acquisition_index);
        loose->witness.lost_gate |= !lock && acquisition->mode != MODE_READ;
        if (!lock)
            continue;
        chain = store_chain(graph, chain, lock, acquisition->mode, acquisition->tried);
        loose->witness.sites = store_site_list(graph, acquisition->site, loose->witness.sites);
    }
    if (chain_at(graph, chain)->parent)
        store_witness(graph, chain, &loose->witness);
}

static bool is_going(const OrderGraph *graph, LockNo lock, LockNo going)
{
    return lock == going || lock_at(graph, lock)->space->references == 0;
}

static bool outlives(const OrderGraph *graph, const Chain *chain, LockNo going)
{
    if (is_going(graph, chain->lock, going))
        return false;
    for (ChainNo below = chain->parent; below; below = chain_at(graph, below)->parent)
        if (!is_going(graph, chain_at(graph, below)->lock, going))
            return true;
    return false;
}

/* Removes a chain and all under it, and saves the witnesses of orders that remain. */
static void cut_out(OrderGraph *graph, ChainNo root, LockNo going, GArray **saved)
{
    for (ChainNo at = root, done = 0; done != root;) {
        const Chain *chain = chain_at(graph, at);
        if (chain->children) {
            at = chain->children;
            continue;
        }
        if (chain->witnesses && outlives(graph, chain, going)) {
            *saved = *saved ? *saved : loose_array_new();
            EACH_WITNESS_OF (graph, witness, at)
                loosen(graph, at, witness, *saved);
        }
        done = at;
        at = chain->parent;
        store_remove_chain(graph, done);
    }
}

static void forget_lock(OrderGraph *graph, LockNo going)
{
    g_autoptr(GArray) saved = NULL;
    while (lock_at(graph, going)->chains)
        cut_out(graph, lock_at(graph, going)->chains, going, &saved);
    for (guint i = saved ? saved->len : 0; i-- > 0;) {
        Loose *loose = &g_array_index(saved, Loose, i);
        EACH (LockNo, lock, loose->locks)
            *lock = is_going(graph, *lock, going) ? 0 : *lock;
        fasten(graph, loose);
    }
    store_remove_lock(graph, going);
}

static bool has_orders_on_both_sides(const OrderGraph *graph, LockNo lock)
{
    bool requested = false, held = false;
    EACH_CHAIN_OF (graph, number, lock) {
        requested |= chain_at(graph, number)->witnesses != 0;
        held |= chain_at(graph, number)->children != 0;
    }
    return requested && held;
}

static void empty_grave(OrderGraph *graph, GList *link)
{
    const LockNo lock = ((const Grave *)link->data)->lock;
    g_queue_delete_link(&graph->graves, link);
    g_hash_table_remove(graph->grave_index, GUINT_TO_POINTER(lock));
    forget_lock(graph, lock);
}

static void bury(OrderGraph *graph, LockNo lock, uint64_t sequence)
{
    if (!has_orders_on_both_sides(graph, lock)) {
        forget_lock(graph, lock);
        return;
    }
    Grave *grave = g_memdup2(&(Grave){lock, sequence}, sizeof(Grave));
    lock_at(graph, lock)->dead = true;
    g_queue_push_tail(&graph->graves, grave);
    g_hash_table_insert(graph->grave_index, GUINT_TO_POINTER(lock), grave);
    if (graph->graves.length > GRAVES_KEPT)
        empty_grave(graph, graph->graves.head);
}

static LockNo living_lock(const LockNamespace *space, Address address)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(space->locks, address));
}

LockSerial order_lock_serial(const LockNamespace *space, Address address)
{
    const LockNo lock = living_lock(space, address);
    return lock ? lock_at(space->graph, lock)->serial : 0;
}

static bool is_known_to_ancestor(const LockNamespace *space, Address address)
{
    for (const LockNamespace *ancestor = space->parent; ancestor; ancestor = ancestor->parent)
        if (living_lock(ancestor, address))
            return true;
    return false;
}

void order_retire(LockNamespace *space, Address address, uint64_t sequence)
{
    gpointer lock;
    if (is_known_to_ancestor(space, address) && !g_hash_table_contains(space->ended, address))
        g_hash_table_insert(space->ended, (gpointer)address, GSIZE_TO_POINTER(sequence));
    if (g_hash_table_steal_extended(space->locks, address, NULL, &lock))
        bury(space->graph, GPOINTER_TO_UINT(lock), sequence);
}

static bool is_alike(const Lock *lock, uint64_t tag, ObjectKind kind)
{
    return lock->tag == tag && lock->kind == kind;
}

static LockNo lock_for(const LockId *id, uint64_t sequence)
{
    OrderGraph *graph = id->space->graph;
    LockNo lock = living_lock(id->space, id->address);
    if (lock && is_alike(lock_at(graph, lock), id->tag, id->kind))
        return lock;
    if (lock)
        order_retire(id->space, id->address, sequence);
    lock = store_add_lock(id);
    g_hash_table_insert(id->space->locks, (gpointer)id->address, GUINT_TO_POINTER(lock));
    if (id->space->parent)
        g_array_append_val(graph->to_inherit, lock);
    return lock;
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

/* A fork copies nothing at first. When it uses a lock, it takes the requests for that lock that its
 * ancestors made before it left them, which is all that a search from there can reach. */
static void inherit_from(OrderGraph *graph, LockNo heir, const LockNamespace *fork)
{
    const LockNamespace *ancestor = fork->parent;
    const uint64_t before = fork->forked_at;
    const Lock own = *lock_at(graph, heir);
    const LockNo theirs = living_lock(ancestor, own.address);
    if (!theirs || !is_alike(lock_at(graph, theirs), own.tag, own.kind) ||
        copy_has_ended(own.space, ancestor, own.address))
        return;
    if (lock_at(graph, theirs)->serial <= fork->last_before_fork)
        lock_at(graph, heir)->serial = lock_at(graph, theirs)->serial;
    lock_at(graph, heir)->disowned |= lock_at(graph, theirs)->disowned;
    g_autoptr(GArray) copies = loose_array_new();
    EACH_CHAIN_OF (graph, chain, theirs)
        EACH_WITNESS_OF (graph, witness, chain)
            if (witness_at(graph, witness)->sequence <= before &&
                !witness_at(graph, witness)->inherited)
                loosen(graph, chain, witness, copies);
    EACH (Loose, copy, copies) {
        EACH (Acquisition, acquisition, copy->takings) {
            LockNo *lock = &g_array_index(copy->locks, LockNo, acquisition_index);
            const LockNo there = living_lock(own.space, acquisition->lock.address);
            const bool is_private = acquisition->lock.space == ancestor;
            acquisition->lock.space = own.space;
            if (is_private && (lock_at(graph, *lock)->dead ||
                               copy_has_ended(own.space, ancestor, acquisition->lock.address) ||
                               (there && !is_alike(lock_at(graph, there), acquisition->lock.tag,
                                                   acquisition->lock.kind))))
                *lock = 0;
            else if (is_private)
                *lock = lock_for(&acquisition->lock, before);
        }
        copy->witness.inherited = true;
        fasten(graph, copy);
    }
}

static void inherit_history(OrderGraph *graph)
{
    while (graph->to_inherit->len > 0) {
        const LockNo heir = g_array_index(graph->to_inherit, LockNo, --graph->to_inherit->len);
        for (const LockNamespace *space = lock_at(graph, heir)->space; space && space->parent;
             space = space->parent)
            inherit_from(graph, heir, space);
    }
}

LockNamespace *lock_namespace_new(OrderGraph *graph, LockNamespace *parent, uint64_t sequence,
                                  void *label, GDestroyNotify free_label)
{
    LockSerial last_before_fork = graph->last_lock_serial;
    /* Ancestors with no history need not be kept alive. */
    while (parent && g_hash_table_size(parent->locks) + g_hash_table_size(parent->ended) == 0) {
        sequence = parent->forked_at;
        last_before_fork = parent->last_before_fork;
        parent = parent->parent;
    }
    if (parent)
        parent->references++;
    const LockNamespace space = {graph,
                                 parent,
                                 sequence,
                                 last_before_fork,
                                 g_hash_table_new(hash_word, NULL),
                                 g_hash_table_new(hash_word, NULL),
                                 label,
                                 free_label,
                                 1};
    return g_memdup2(&space, sizeof space);
}

void lock_namespace_release(LockNamespace *space)
{
    while (space && --space->references == 0) {
        OrderGraph *graph = space->graph;
        GHashTableIter each;
        g_hash_table_iter_init(&each, space->locks);
        for (gpointer lock; g_hash_table_iter_next(&each, NULL, &lock);)
            forget_lock(graph, GPOINTER_TO_UINT(lock));
        for (GList *link = graph->graves.head, *next; link; link = next) {
            next = link->next;
            if (lock_at(graph, ((const Grave *)link->data)->lock)->space == space)
                empty_grave(graph, link);
        }
        LockNamespace *parent = space->parent;
        g_hash_table_unref(space->locks);
        g_hash_table_unref(space->ended);
        if (space->free_label)
            space->free_label(space->label);
        g_free(space);
        space = parent;
    }
}

void *lock_namespace_label(const LockNamespace *space)
{
    return space->label;
}

HoldStack *hold_stack_new(void)
{
    return g_memdup2(&(HoldStack){g_array_new(false, false, sizeof(Held))}, sizeof(HoldStack));
}

void hold_stack_free(HoldStack *holds)
{
    g_array_unref(holds->held);
    g_free(holds);
}

static bool same_lock(const LockId *a, const LockId *b)
{
    return a->address == b->address && a->space == b->space && a->tag == b->tag;
}

void hold_stack_set(HoldStack *holds, size_t depth, const Acquisition *acquisition)
{
    if (depth > holds->held->len)
        return;
    const bool existed = depth < holds->held->len;
    if (existed)
        holds->held->len = (guint)depth + 1;
    else
        g_array_set_size(holds->held, (guint)depth + 1);
    Held *held = &g_array_index(holds->held, Held, depth);
    /* A loop takes the same outer lock again and again, so what was worked out for it is kept. */
    if (!existed || !same_lock(&held->acquisition.lock, &acquisition->lock) ||
        held->acquisition.mode != acquisition->mode ||
        held->acquisition.tried != acquisition->tried ||
        held->acquisition.site != acquisition->site)
        *held = (Held){.acquisition = *acquisition};
    held->acquisition.across_create = acquisition->across_create;
}

bool hold_stack_has_across_create(const HoldStack *holds, size_t depth, Address lock)
{
    EACH (const Held, held, holds->held)
        if (held_index < depth && held->acquisition.across_create &&
            held->acquisition.lock.address == lock)
            return true;
    return false;
}

static bool is_cached(const OrderGraph *graph, const Held *held)
{
    const Chain *chain = chain_at(graph, held->chain);
    return held->chain && chain->serial == held->serial && !lock_at(graph, chain->lock)->dead;
}

static bool is_repeat(const Held *held, size_t depth)
{
    for (size_t below = 0; below < depth; below++)
        if (same_lock(&held[below].acquisition.lock, &held[depth].acquisition.lock))
            return true;
    return false;
}

/* Brings the cached chains up to date, and returns the top entry; NULL if the holds make no sense.
 */
static const Held *resolve(OrderGraph *graph, HoldStack *holds, uint64_t sequence)
{
    Held *const held = (Held *)(void *)holds->held->data;
    const size_t count = holds->held->len;
    size_t depth = count;
    while (depth > 0 && !is_cached(graph, &held[depth - 1]))
        depth--;
    for (; depth < count; depth++) {
        const Acquisition *acquisition = &held[depth].acquisition;
        const LockNo lock = lock_for(&acquisition->lock, sequence);
        /* That can only retire a lock that is held if two claim one address. */
        if (depth > 0 && !is_cached(graph, &held[depth - 1]))
            return NULL;
        const Held below = depth > 0 ? held[depth - 1] : (Held){0};
        const bool repeat = depth < count - 1 && is_repeat(held, depth);
        held[depth].chain =
            repeat ? below.chain
                   : store_chain(graph, below.chain, lock, acquisition->mode, acquisition->tried);
        held[depth].sites =
            repeat ? below.sites : store_site_list(graph, acquisition->site, below.sites);
        held[depth].serial = chain_at(graph, held[depth].chain)->serial;
    }
    return &held[count - 1];
}

bool order_request(OrderGraph *graph, HoldStack *holds, size_t depth,
                   const Acquisition *acquisition, StackId stack, Moment *moment, uint64_t sequence)
{
    if (depth > holds->held->len)
        return true;
    hold_stack_set(holds, depth, acquisition);
    g_array_index(holds->held, Held, depth).chain = 0;
    const Held *top = resolve(graph, holds, sequence);
    inherit_history(graph);
    if (!top || !is_cached(graph, top))
        return true;
    const Witness seen = {
        .moment = moment, .sequence = sequence, .stack = stack, .sites = top->sites};
    const WitnessNo witness = store_witness(graph, top->chain, &seen);
    if (witness)
        search_cycles(graph, top->chain, witness);
    return witness != 0;
}

void order_disown(const LockId *lock, uint64_t sequence)
{
    OrderGraph *graph = lock->space->graph;
    const LockNo number = lock_for(lock, sequence);
    lock_at(graph, number)->disowned = true;
    inherit_history(graph);
}

StackId order_first_site(LockNamespace *space, Address address)
{
    const OrderGraph *graph = space->graph;
    StackId first = NO_STACK;
    EACH_CHAIN_OF (graph, chain, living_lock(space, address))
        EACH_WITNESS_OF (graph, witness, chain)
            first = site_list_at(graph, witness_at(graph, witness)->sites)->site;
    return first;
}
