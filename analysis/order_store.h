/* Declares the order graph's records, and the functions that its files share.
 *
 * Every distinct sequence of held locks is a Chain in one tree, so an edge is a parent and child,
 * and its whole held set is the path to the root. Records sit in pools and refer to each other by
 * number, to stay small; 0 is none. */
#pragma once

#include "analysis/order.h"
#include "analysis/order_tables.h"
#include "base/merged_gates.h"

typedef uint32_t LockNo, ChainNo, OccurrenceNo, SiteListNo;

/* A lock's first few chains are found by walking its list. */
enum { LISTED_CHAINS = 2 };
/* Per chain. */
enum { MOST_OCCURRENCES = 256 };
/* A chain of more locks than this is long. Work that is quadratic in its length must be avoided. */
enum { LONGEST_SHORT_CHAIN = MOST_MERGED_HOLDS + 1 };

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

/* What every request reads comes first, to share a cache line. */
typedef struct {
    Address address;
    uint64_t tag;
    Component *component; /* NULL if it is on no cycle */
    union {
        Rank rank;             /* if it has no component */
        uint32_t member_index; /* if it has */
    };
    ChainNo chains;
    ChainNo outermost; /* the latest of its chains that was looked up with no parent */
    uint8_t kind;
    uint8_t chain_count; /* saturates, and then its chains are in the index */
    bool writer_first : 1, disowned : 1, retired : 1;
    bool leaving : 1; /* it is being removed from the graph */
    uint32_t mark;
    LockNamespace *space;
    uint64_t born;
    LockSerial serial;
} Lock;

typedef struct {
    LockNo lock;
    ChainNo parent, children;
    ChainNo next_sibling, previous_sibling;
    ChainNo next_of_lock, previous_of_lock;
    OccurrenceNo occurrences; /* newest first */
    uint32_t serial;          /* 0 once freed */
    uint8_t mode;
    uint8_t length;     /* saturates once the chain is long */
    uint8_t exact_sets; /* of a pair: how many longer chains were allowed to end with it */
    bool tried : 1;
    bool incomplete : 1;   /* an occurrence that nothing stands in for was dropped */
    bool starts_long : 1;  /* a long chain starts with it, or once did */
    bool merges_gates : 1; /* it is a pair with an entry in `merged_pairs` */
} Chain;

/* One occasion on which a chain's last lock was requested. */
typedef struct {
    OccurrenceNo next;
    StackId stack;
    SiteListNo sites; /* one for each lock of the chain, the last first */
    bool inherited;   /* copied from the parent of a fork */
    bool lost_gate;   /* it held a lock that has since been removed */
    Moment *moment;   /* NULL once freed */
    uint64_t sequence;
} Occurrence;

typedef struct {
    StackId site;
    SiteListNo rest;
} SiteList;

/* A chain, and where each of its locks was taken. All zero is the empty one. */
typedef struct {
    ChainNo chain;
    SiteListNo sites;
} Path;

typedef struct {
    LockNo lock;
    LockMode mode;
    bool tried;
    StackId site;
} PathLock;

/* A request that makes a short chain: its holds, outermost first, and then the lock asked for. */
typedef struct {
    size_t holds;
    PathLock locks[LONGEST_SHORT_CHAIN];
} ShortRequest;

/* A lock that has ended, but is still in the graph. */
typedef struct {
    LockNo lock;
    uint64_t died;
} RetiredLock;

/* A hold or request that is about to arrive. */
typedef struct {
    uint32_t hash; /* of its lock's address */
    LockNo lock;   /* a guess */
    uint32_t depth;
    LockMode mode;
} Hint;

struct OrderGraph {
    OrderSettings settings;
    OrderSummary summary; /* but for its counts */
    bool is_full;
    size_t spare_after_trim;
    Pool locks, chains, occurrences, site_lists;
    Index chain_index, site_list_index;
    size_t nested_chains, long_chains; /* the first counts short ones of three or more locks */
    size_t next_site_collection;       /* the count of site lists at which unused ones are freed */
    uint64_t site_collections;
    bool occurrences_removed;  /* since the latest collection */
    GHashTable *merged_pairs;  /* ChainNo -> MergedGates */
    GQueue retired;            /* locks that a later cycle could pass through, oldest first */
    GQueue awaiting_removal;   /* retired locks of long chains, which are removed many at a time */
    GHashTable *retired_index; /* LockNo -> RetiredLock, for both queues */
    GArray *to_inherit;        /* of LockNo: new locks of a fork */
    size_t merged_pair_count;
    size_t ended_copies; /* the entries of every space's `ended` */
    int64_t last_rank;
    LockSerial last_lock_serial;
    uint32_t serial, mark;
    int64_t search_credit, observer_credit;
    void (*observe)(const Cycle *, void *); /* may be NULL */
    void *observer;
    Hint hints[ORDER_PREFETCH_DISTANCE];
    unsigned hints_given;
};

struct LockNamespace {
    OrderGraph *graph;
    LockNamespace *parent;
    uint64_t forked_at;
    LockSerial last_before_fork;
    Index locks;       /* the living ones, by address */
    GHashTable *ended; /* address -> the sequence at which its copy of an ancestor's lock ended */
    void *label;
    GDestroyNotify free_label;
    unsigned references;
};

static inline Lock *lock_at(const OrderGraph *graph, LockNo number)
{
    return (Lock *)graph->locks.items + number;
}

static inline Chain *chain_at(const OrderGraph *graph, ChainNo number)
{
    return (Chain *)graph->chains.items + number;
}

static inline Occurrence *occurrence_at(const OrderGraph *graph, OccurrenceNo number)
{
    return (Occurrence *)graph->occurrences.items + number;
}

static inline SiteList *site_list_at(const OrderGraph *graph, SiteListNo number)
{
    return (SiteList *)graph->site_lists.items + number;
}

static inline uint64_t chain_key_from(ChainNo parent, LockNo lock, unsigned mode, bool tried)
{
    return (uint64_t)parent << 33 ^ (uint64_t)lock << 3 ^ (uint64_t)mode << 1 ^ tried;
}

static inline LockNo living_lock(const LockNamespace *space, Address address)
{
    const uint32_t hash = index_hash(address_value(address));
    EACH_WITH_HASH (&space->locks, number, hash)
        if (lock_at(space->graph, number)->address == address)
            return number;
    return 0;
}

/* Whether a lock at the same address is the same lock. */
static inline bool lock_matches(const Lock *lock, uint64_t tag, ObjectKind kind)
{
    return lock->tag == tag && lock->kind == kind;
}

#define EACH_CHAIN_OF(graph, number, lock)                                                         \
    for (ChainNo number = lock_at(graph, lock)->chains; number;                                    \
         (number) = chain_at(graph, number)->next_of_lock)
#define EACH_OCCURRENCE_OF(graph, number, chain)                                                   \
    for (OccurrenceNo number = chain_at(graph, chain)->occurrences; number;                        \
         (number) = occurrence_at(graph, number)->next)

/* order_store.c. Adding a record moves the others of its pool. */
guint hash_word(gconstpointer key);
void store_init(OrderGraph *graph);
void store_clear(OrderGraph *graph);
/* Ask before history is added. A refusal is noted in the summary. */
bool store_has_room(OrderGraph *graph);
/* Gives memory back to the system, if much has been freed. It may free site lists too. */
void store_trim(OrderGraph *graph);
/* Gives `graph->mark` a value that no lock has. */
void store_new_mark(OrderGraph *graph);
LockNo store_add_lock(const LockId *id);
/* Its chains must be gone. */
void store_remove_lock(OrderGraph *graph, LockNo lock);
LockId store_lock_id(const OrderGraph *graph, LockNo number);
ChainNo store_find_chain(const OrderGraph *graph, ChainNo parent, LockNo lock, LockMode mode,
                         bool tried);
/* Finds or adds it. */
ChainNo store_chain(OrderGraph *graph, ChainNo parent, LockNo lock, LockMode mode, bool tried);
/* It must have no children. */
void store_remove_chain(OrderGraph *graph, ChainNo number);
/* Finds or adds the path that goes one lock further. */
Path store_extend(OrderGraph *graph, Path path, const PathLock *next);
MergedGates *store_merged_gates(OrderGraph *graph, ChainNo pair);
/* Now and then frees the site lists that no occurrence uses, and counts that in `site_collections`.
 */
void store_collect_site_lists(OrderGraph *graph);
/* Takes its own reference to the moment. Returns 0 if the chain has such an occurrence already. */
OccurrenceNo store_occurrence(OrderGraph *graph, ChainNo number, const Occurrence *occurrence);
/* These add and remove a chain's newest occurrence, and leave its others alone. */
OccurrenceNo store_push_occurrence(OrderGraph *graph, ChainNo number, const Occurrence *occurrence);
void store_pop_occurrence(OrderGraph *graph, ChainNo number);

/* order_merge.c */
/* Until the graph has this many chains of three or more locks, every set is exact. */
enum { EXACT_CHAINS = 1 << 15 };

static inline bool merge_has_begun(const OrderGraph *graph)
{
    return graph->nested_chains >= EXACT_CHAINS;
}

/* Adds the paths on which the request is to be recorded, and returns how many there are. */
size_t merge_request(OrderGraph *graph, const ShortRequest *request, Path paths[MOST_MERGED_HOLDS]);
/* Adds the path of the request with just these holds. */
Path merge_path(OrderGraph *graph, const ShortRequest *request, HoldSet holds);

/* order_copy.c */
typedef struct {
    OrderGraph *graph;
    /* The lock that takes this one's place in a copy; 0 leaves it out. It may only add locks. */
    LockNo (*replace)(LockNo lock, void *context);
    void *context;
    bool inherits;      /* the copies are for a fork */
    GHashTable *copied; /* NULL at first; the copies of long paths, which must outlast the copier */
} Copier;

/* Copies those of a chain's occurrences that came no later than `until`. */
void copy_occurrences(Copier *copier, ChainNo chain, uint64_t until);
void copier_clear(Copier *copier);

/* order_locks.c */
/* Finds or adds the lock, and retires any other at its address. */
LockNo locks_intern(const LockId *id, uint64_t sequence);
/* Removes the space's living and retired locks. */
void locks_remove_all(LockNamespace *space);

/* order_namespaces.c */
/* Gives the locks in `to_inherit` the history that they had before the fork. */
void namespaces_inherit(OrderGraph *graph);
/* Notes that what is at this address is no longer a copy of an ancestor's lock. */
void namespaces_end_copy(LockNamespace *space, Address address, uint64_t sequence);

/* order_rank.c */
Rank rank_first_guess(OrderGraph *graph, Address lock);
/* Whether the edge agrees with the order, and so is on no cycle. */
bool rank_ascends(const OrderGraph *graph, LockNo from, LockNo to);
void rank_add_edge(OrderGraph *graph, LockNo from, LockNo to);
void rank_remove_lock(OrderGraph *graph, LockNo lock);

/* order_search.c */
void search_cycles(OrderGraph *graph, ChainNo chain, OccurrenceNo occurrence);
