/* The order graph's insides. Every distinct sequence of held locks is a Chain in one tree, so an
 * edge is a parent and child, and its whole held set is the path to the root. Records sit in pools
 * and refer to each other by number, to stay small; 0 is none. */
#pragma once

#include "analysis/order.h"

typedef uint32_t LockNo, ChainNo, WitnessNo, SiteListNo;

/* A place in a topological order; the serial breaks ties. */
typedef struct {
    int64_t coarse;
    uint32_t serial;
} __attribute__((packed, aligned(4))) Rank;

/* Locks that are on a cycle together. Components only ever merge. */
typedef struct {
    Rank rank;
    GArray *members; /* of LockNo */
} Component;

typedef struct {
    LockNamespace *space;
    Address address;
    uint64_t tag, born;
    LockSerial serial;
    Component *component; /* NULL if it is on no cycle */
    union {
        Rank rank;             /* if it has no component */
        uint32_t member_index; /* if it has */
    };
    ChainNo chains;
    uint32_t mark;
    uint8_t kind;
    uint8_t chain_count; /* saturates, and then its chains are in the index */
    bool writer_first : 1, disowned : 1, dead : 1;
} Lock;

typedef struct {
    LockNo lock;
    ChainNo parent, children;
    ChainNo next_sibling, previous_sibling;
    ChainNo next_of_lock, previous_of_lock;
    WitnessNo witnesses; /* newest first */
    uint32_t serial;     /* 0 once freed */
    uint8_t mode;
    bool tried;
    bool thinned; /* a witness that nothing stands in for was dropped */
} Chain;

/* One occasion on which a chain's last lock was requested. */
typedef struct {
    Moment *moment;
    uint64_t sequence;
    WitnessNo next;
    StackId stack;
    SiteListNo sites; /* one for each lock of the chain, the last first */
    bool inherited;   /* copied from the parent of a fork */
    bool lost_gate;   /* it held a lock that has since been forgotten */
} Witness;

typedef struct {
    StackId site;
    SiteListNo rest;
} SiteList;

typedef struct {
    GArray *items;
    GArray *spare; /* of uint32_t */
} Pool;

typedef struct {
    LockNo lock;
    uint64_t died;
} Grave;

struct OrderGraph {
    OrderSettings settings;
    OrderSummary summary;
    Pool locks, chains, witnesses;
    GHashTable *chain_index;
    GArray *site_lists;
    GHashTable *site_list_index;
    SiteListNo recent_site_lists[64];
    GQueue graves;           /* dead locks that a later cycle could pass through, oldest first */
    GHashTable *grave_index; /* LockNo -> Grave */
    GArray *to_inherit;
    int64_t last_rank;
    LockSerial last_lock_serial;
    uint32_t serial, mark;
    int64_t search_credit;
};

struct LockNamespace {
    OrderGraph *graph;
    LockNamespace *parent;
    uint64_t forked_at;
    LockSerial last_before_fork;
    GHashTable *locks; /* address -> LockNo of the living lock there */
    GHashTable *ended; /* address -> the sequence at which its copy of an ancestor's lock ended */
    void *label;
    GDestroyNotify free_label;
    unsigned references;
};

static inline Lock *lock_at(const OrderGraph *graph, LockNo number)
{
    return &g_array_index(graph->locks.items, Lock, number);
}

static inline Chain *chain_at(const OrderGraph *graph, ChainNo number)
{
    return &g_array_index(graph->chains.items, Chain, number);
}

static inline Witness *witness_at(const OrderGraph *graph, WitnessNo number)
{
    return &g_array_index(graph->witnesses.items, Witness, number);
}

static inline const SiteList *site_list_at(const OrderGraph *graph, SiteListNo number)
{
    return &g_array_index(graph->site_lists, SiteList, number);
}

#define EACH_CHAIN_OF(graph, number, lock)                                                         \
    for (ChainNo number = lock_at(graph, lock)->chains; number;                                    \
         (number) = chain_at(graph, number)->next_of_lock)
#define EACH_WITNESS_OF(graph, number, chain)                                                      \
    for (WitnessNo number = chain_at(graph, chain)->witnesses; number;                             \
         (number) = witness_at(graph, number)->next)

/* order_store.c. Adding a record moves the others of its pool. */
guint hash_word(gconstpointer key);
void store_init(OrderGraph *graph);
void store_clear(OrderGraph *graph);
LockNo store_add_lock(const LockId *id);
/* Its chains must be gone. */
void store_remove_lock(OrderGraph *graph, LockNo lock);
LockId store_lock_id(const OrderGraph *graph, LockNo number);
ChainNo store_chain(OrderGraph *graph, ChainNo parent, LockNo lock, LockMode mode, bool tried);
/* It must have no children. */
void store_remove_chain(OrderGraph *graph, ChainNo number);
SiteListNo store_site_list(OrderGraph *graph, StackId site, SiteListNo rest);
/* Takes its own reference to the moment. Returns 0 if the chain has such a witness already. */
WitnessNo store_witness(OrderGraph *graph, ChainNo number, const Witness *witness);

/* order_rank.c */
Rank rank_first_guess(OrderGraph *graph, Address lock);
void rank_add_edge(OrderGraph *graph, LockNo from, LockNo to);
void rank_remove_lock(OrderGraph *graph, LockNo lock);

/* order_search.c */
void search_cycles(OrderGraph *graph, ChainNo chain, WitnessNo witness);
