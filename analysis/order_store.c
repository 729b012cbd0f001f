#include "analysis/order_store.h"

#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

/* A lock's first few chains are found by walking its list. */
enum { LISTED_CHAINS = 4 };
/* Per chain: witnesses that came before the newest, and witnesses of any kind. */
enum { EARLIER_WITNESSES = 8, MOST_WITNESSES = 256 };

guint hash_word(gconstpointer key)
{
    return (guint)((uintptr_t)key * 0x9e3779b97f4a7c15 >> 32);
}

static Pool pool_new(guint item_size)
{
    return (Pool){g_array_set_size(g_array_new(false, true, item_size), 1),
                  g_array_new(false, false, sizeof(uint32_t))};
}

/* Records are reached in no order, so a large pool would miss the TLB at nearly every one. */
static void prefer_huge_pages(const GArray *items)
{
    enum { PAGE = 4096, WORTHWHILE = 2 << 20 };
    const size_t size = malloc_usable_size(items->data);
    const size_t lead = (uintptr_t)items->data % PAGE;
    if (size >= WORTHWHILE)
        madvise(items->data - lead, lead + size, MADV_HUGEPAGE);
}

static uint32_t pool_take(Pool *pool)
{
    if (pool->spare->len > 0)
        return g_array_index(pool->spare, uint32_t, --pool->spare->len);
    const char *before = pool->items->data;
    const guint count = g_array_set_size(pool->items, pool->items->len + 1)->len;
    if (pool->items->data != before)
        prefer_huge_pages(pool->items);
    return count - 1;
}

static void pool_give(Pool *pool, uint32_t number)
{
    g_array_append_val(pool->spare, number);
}

static void pool_clear(Pool *pool)
{
    g_array_unref(pool->items);
    g_array_unref(pool->spare);
}

void store_init(OrderGraph *graph)
{
    graph->locks = pool_new(sizeof(Lock));
    graph->chains = pool_new(sizeof(Chain));
    graph->witnesses = pool_new(sizeof(Witness));
    graph->chain_index = g_hash_table_new(hash_word, NULL);
    graph->site_lists = g_array_set_size(g_array_new(false, true, sizeof(SiteList)), 1);
    graph->site_list_index = g_hash_table_new(hash_word, NULL);
}

void store_clear(OrderGraph *graph)
{
    pool_clear(&graph->locks);
    pool_clear(&graph->chains);
    pool_clear(&graph->witnesses);
    g_hash_table_unref(graph->chain_index);
    g_array_unref(graph->site_lists);
    g_hash_table_unref(graph->site_list_index);
}

LockNo store_add_lock(const LockId *id)
{
    OrderGraph *graph = id->space->graph;
    const LockNo number = pool_take(&graph->locks);
    *lock_at(graph, number) = (Lock){
        .space = id->space,
        .address = id->address,
        .tag = id->tag,
        .born = id->born,
        .serial = ++graph->last_lock_serial,
        .rank = rank_first_guess(graph, id->address),
        .kind = (uint8_t)id->kind,
        .writer_first = id->writer_first,
    };
    graph->summary.locks++;
    return number;
}

void store_remove_lock(OrderGraph *graph, LockNo lock)
{
    rank_remove_lock(graph, lock);
    lock_at(graph, lock)->space = NULL;
    pool_give(&graph->locks, lock);
    graph->summary.locks--;
}

LockId store_lock_id(const OrderGraph *graph, LockNo number)
{
    const Lock *lock = lock_at(graph, number);
    return (LockId){lock->space, lock->address,          lock->tag,
                    lock->born,  (ObjectKind)lock->kind, lock->writer_first};
}

static gpointer key_from(ChainNo parent, LockNo lock, unsigned mode, bool tried)
{
    return GSIZE_TO_POINTER((uint64_t)parent << 33 ^ (uint64_t)lock << 3 ^ (uint64_t)mode << 1 ^
                            tried);
}

static gpointer chain_key(const Chain *chain)
{
    return key_from(chain->parent, chain->lock, chain->mode, chain->tried);
}

static ChainNo find_chain(const OrderGraph *graph, LockNo lock, gconstpointer key)
{
    if (lock_at(graph, lock)->chain_count > LISTED_CHAINS)
        return GPOINTER_TO_UINT(g_hash_table_lookup(graph->chain_index, key));
    EACH_CHAIN_OF (graph, number, lock)
        if (chain_key(chain_at(graph, number)) == key)
            return number;
    return 0;
}

static void index_chain(OrderGraph *graph, ChainNo number)
{
    g_hash_table_insert(graph->chain_index, chain_key(chain_at(graph, number)),
                        GUINT_TO_POINTER(number));
}

/* Entry 0 takes the writes that would go to a neighbour who is not there. */
static void link_chain(OrderGraph *graph, ChainNo number)
{
    Chain *chain = chain_at(graph, number);
    Lock *lock = lock_at(graph, chain->lock);
    chain->next_of_lock = lock->chains;
    chain_at(graph, lock->chains)->previous_of_lock = number;
    lock->chains = number;
    if (chain->parent) {
        Chain *parent = chain_at(graph, chain->parent);
        chain->next_sibling = parent->children;
        chain_at(graph, parent->children)->previous_sibling = number;
        parent->children = number;
    }
    if (lock->chain_count > LISTED_CHAINS)
        index_chain(graph, number);
    else if (++lock->chain_count > LISTED_CHAINS)
        EACH_CHAIN_OF (graph, each, chain->lock)
            index_chain(graph, each);
}

ChainNo store_chain(OrderGraph *graph, ChainNo parent, LockNo lock, LockMode mode, bool tried)
{
    ChainNo number = find_chain(graph, lock, key_from(parent, lock, mode, tried));
    if (number)
        return number;
    number = pool_take(&graph->chains);
    *chain_at(graph, number) = (Chain){.lock = lock,
                                       .parent = parent,
                                       .serial = ++graph->serial | 1U << 31,
                                       .mode = (uint8_t)mode,
                                       .tried = tried};
    link_chain(graph, number);
    graph->summary.chains++;
    /* Holds further down reach this lock through the first that was waited for. */
    for (ChainNo below = tried ? 0 : parent; below;) {
        const Chain *held = chain_at(graph, below);
        rank_add_edge(graph, held->lock, lock);
        below = held->tried ? held->parent : 0;
    }
    return number;
}

static void remove_witness(OrderGraph *graph, WitnessNo *link)
{
    const WitnessNo number = *link;
    *link = witness_at(graph, number)->next;
    moment_unref(witness_at(graph, number)->moment);
    pool_give(&graph->witnesses, number);
    graph->summary.witnesses--;
}

void store_remove_chain(OrderGraph *graph, ChainNo number)
{
    Chain *chain = chain_at(graph, number);
    Lock *lock = lock_at(graph, chain->lock);
    while (chain->witnesses)
        remove_witness(graph, &chain->witnesses);
    if (lock->chain_count > LISTED_CHAINS)
        g_hash_table_remove(graph->chain_index, chain_key(chain));
    else
        lock->chain_count--;
    chain_at(graph, chain->next_of_lock)->previous_of_lock = chain->previous_of_lock;
    *(chain->previous_of_lock ? &chain_at(graph, chain->previous_of_lock)->next_of_lock
                              : &lock->chains) = chain->next_of_lock;
    if (chain->parent) {
        chain_at(graph, chain->next_sibling)->previous_sibling = chain->previous_sibling;
        *(chain->previous_sibling ? &chain_at(graph, chain->previous_sibling)->next_sibling
                                  : &chain_at(graph, chain->parent)->children) =
            chain->next_sibling;
    }
    chain->serial = 0;
    pool_give(&graph->chains, number);
    graph->summary.chains--;
}

SiteListNo store_site_list(OrderGraph *graph, StackId site, SiteListNo rest)
{
    const gpointer key = GSIZE_TO_POINTER((uint64_t)rest << 32 | site);
    SiteListNo *recent =
        &graph->recent_site_lists[hash_word(key) % G_N_ELEMENTS(graph->recent_site_lists)];
    if (*recent && site_list_at(graph, *recent)->site == site &&
        site_list_at(graph, *recent)->rest == rest)
        return *recent;
    SiteListNo number = GPOINTER_TO_UINT(g_hash_table_lookup(graph->site_list_index, key));
    if (!number) {
        const SiteList list = {site, rest};
        number = g_array_append_val(graph->site_lists, list)->len - 1;
        g_hash_table_insert(graph->site_list_index, key, GUINT_TO_POINTER(number));
    }
    return *recent = number;
}

/* A witness that came before the newest can close no two-lock cycle that the newest cannot, so few
 * of those are kept: the first, and the latest. Returns false if the newest is a repeat. */
static bool make_room(OrderGraph *graph, Chain *chain, const Witness *newest)
{
    WitnessNo *earlier[2] = {0}, *any[2] = {0}, *joined = NULL;
    unsigned earlier_count = 0, count = 0;
    for (WitnessNo *link = &chain->witnesses; *link; link = &witness_at(graph, *link)->next) {
        const Witness *old = witness_at(graph, *link);
        if (old->moment == newest->moment && old->lost_gate <= newest->lost_gate &&
            (old->stack == newest->stack || !graph->settings.keep_every_site))
            return false;
        if (old->moment != newest->moment && moment_precedes(old->moment, newest->moment))
            earlier[earlier_count++ % 2] = link;
        any[count++ % 2] = link;
        joined = moment_is_joined(old->moment) ? link : joined;
    }
    if (earlier_count >= EARLIER_WITNESSES) {
        remove_witness(graph, earlier[earlier_count % 2]);
    } else if (count >= MOST_WITNESSES) {
        remove_witness(graph, joined ? joined : any[count % 2]);
        chain->thinned = true;
    }
    return true;
}

WitnessNo store_witness(OrderGraph *graph, ChainNo number, const Witness *witness)
{
    Chain *chain = chain_at(graph, number);
    if (!make_room(graph, chain, witness))
        return 0;
    const WitnessNo added = pool_take(&graph->witnesses);
    *witness_at(graph, added) = *witness;
    witness_at(graph, added)->next = chain->witnesses;
    moment_ref(witness->moment);
    graph->summary.witnesses++;
    return chain->witnesses = added;
}
