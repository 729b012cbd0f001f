/* The lock-order graph records which locks were asked for under which, and finds their cycles. */
#pragma once

#include "analysis/clocks.h"
#include "analysis/cycle_filter.h"
#include "base/address.h"

typedef struct OrderGraph OrderGraph;
/* An address space, or a shared file. */
typedef struct LockNamespace LockNamespace;
/* What one thread holds. */
typedef struct HoldStack HoldStack;
/* Tells a lock from every other in the run, whatever their addresses; 0 is none. A fork's copy of a
 * lock has the serial of the original. */
typedef uint64_t LockSerial;

typedef struct {
    LockNamespace *space;
    Address address; /* in a shared file, the offset */
    uint64_t tag;    /* a new tag at an address means a new lock */
    uint64_t born;   /* a sequence number; 0 if unknown */
    ObjectKind kind;
    bool writer_first;
} LockId;

typedef struct {
    LockId lock;
    LockMode mode;
    bool tried; /* it could not have waited */
    StackId site;
    bool across_create; /* it was held already when its thread last created another */
} Acquisition;

/* A thread that holds one lock and asks for the one that the next edge's thread holds. */
typedef struct {
    Acquisition held, requested;
    LockSerial requested_serial;
    bool queued; /* it holds nothing here, but is a writer that new readers must queue behind */
    StackId stack;
    const Moment *moment;
} CycleEdge;

typedef struct {
    GArray *edges; /* the newest request first */
    CycleClass judgement;
    LockId gate;       /* of CYCLE_GATED; its space is NULL if that lock is long gone */
    uint64_t identity; /* the same for every cycle through the same locks */
} Cycle;

typedef struct {
    CycleFilter filter;
    bool keep_every_site; /* so that a rejected occurrence cannot stand in for another */
    /* Returns false to reject the cycle, and other occurrences of its edges are tried. */
    bool (*found)(const Cycle *cycle, void *context);
    void *context;
    size_t max_bytes; /* for the graph and its clocks; 0 is no limit */
} OrderSettings;

typedef struct {
    bool ruled_out_by_order; /* a cycle between different threads, by nothing else */
    bool search_was_cut;
    bool reached_limit; /* some history was not kept, because of `max_bytes` */
    size_t locks, chains, occurrences;
    size_t bytes; /* as they count towards `max_bytes` */
} OrderSummary;

OrderGraph *order_new(const OrderSettings *settings);
/* Its spaces must have been released. */
void order_free(OrderGraph *graph);
OrderSummary order_summary(const OrderGraph *graph);
/* Has `observe` told of cycles whatever the filter and the listener make of them. That draws on a
 * credit of its own, so the listener hears the same with or without it. */
void order_observe_cycles(OrderGraph *graph, void (*observe)(const Cycle *, void *), void *context);
/* For a collection; see symbolize/collect.h. */
void order_mark_stacks(OrderGraph *graph);

/* A fork sees what its parent had recorded before `sequence`. `parent` may be NULL. */
LockNamespace *lock_namespace_new(OrderGraph *graph, LockNamespace *parent, uint64_t sequence,
                                  void *label, GDestroyNotify free_label);
void lock_namespace_release(LockNamespace *space);
void *lock_namespace_label(const LockNamespace *space);

HoldStack *hold_stack_new(void);
void hold_stack_free(HoldStack *holds);
/* Says what is held at `depth`, and drops what was above. The depths below must have been given. */
void hold_stack_set(HoldStack *holds, size_t depth, const Acquisition *acquisition);
/* NULL above the top. */
const Acquisition *hold_stack_at(const HoldStack *holds, size_t depth);
bool hold_stack_has_across_create(const HoldStack *holds, size_t depth, Address lock);

/* A request with `depth` locks held; it then counts as held at that depth. Requests must arrive in
 * an order that happens-before allows. */
News order_request(OrderGraph *graph, HoldStack *holds, size_t depth,
                   const Acquisition *acquisition, StackId stack, Moment *moment,
                   uint64_t sequence);
/* A large graph is several times faster if it hears of each hold and request this many ahead. That
 * changes no result. Returns whether the graph is large enough for it to help. */
enum { ORDER_PREFETCH_DISTANCE = 32 };
bool order_prefetch(const LockNamespace *space, size_t depth, Address lock, LockMode mode);
/* The lock at this address has ended. */
void order_retire(LockNamespace *space, Address address, uint64_t sequence);
/* The lock is passed between threads, so holding it proves nothing. */
void order_disown(const LockId *lock, uint64_t sequence);
/* Of the lock that is now at this address; 0 if it has been in no order. */
LockSerial order_lock_serial(const LockNamespace *space, Address address);
/* Where the lock at this address was first seen to be taken in an order, or NO_STACK. */
StackId order_first_site(LockNamespace *space, Address address);
