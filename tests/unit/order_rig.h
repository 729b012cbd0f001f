/* An order graph, with short ways to run threads against it. */
#pragma once

#include "analysis/order.h"
#include "base/each.h"
#include "tests/unit/run_cases.h"

static struct {
    OrderGraph *graph;
    LockNamespace *space;
    uint64_t sequence;
    StackId stack;    /* of the requests to come */
    StackId rejected; /* cycles through this stack are refused */
    size_t cycles, length;
    CycleClass judgement;
    uint64_t identity;
    StackId last_held_site;
    News news; /* of the latest request */
} rig;

typedef struct {
    Timeline *timeline;
    HoldStack *holds;
} Thread;

static inline bool note_cycle(const Cycle *cycle, void *context)
{
    (void)context;
    EACH (const CycleEdge, edge, cycle->edges)
        if (edge->stack == rig.rejected)
            return false;
    rig.cycles++;
    rig.length = cycle->edges->len;
    rig.judgement = cycle->judgement;
    rig.identity = cycle->identity;
    rig.last_held_site = g_array_index(cycle->edges, CycleEdge, rig.length - 1).held.site;
    return true;
}

static inline LockNamespace *new_space(LockNamespace *parent)
{
    return lock_namespace_new(rig.graph, parent, rig.sequence, NULL, NULL);
}

static inline void rig_open_within(CycleFilter filter, size_t max_bytes)
{
    rig = (typeof(rig)){.stack = 1};
    rig.graph = order_new(&(OrderSettings){filter, true, note_cycle, NULL, max_bytes});
    rig.space = new_space(NULL);
}

static inline void rig_open(CycleFilter filter)
{
    rig_open_within(filter, 0);
}

static inline size_t record_count(void)
{
    const OrderSummary summary = order_summary(rig.graph);
    return summary.locks + summary.chains + summary.occurrences;
}

static inline void rig_close(void)
{
    lock_namespace_release(rig.space);
    REQUIRE(record_count() == 0, "records outlive their spaces");
    order_free(rig.graph);
}

static inline Thread spawn(const Thread *creator)
{
    ThreadIdentity *identity = identity_new(1, 1);
    const Thread thread = {timeline_new(identity, creator ? creator->timeline : NULL),
                           hold_stack_new()};
    identity_unref(identity);
    return thread;
}

static inline void finish(Thread thread)
{
    timeline_free(thread.timeline);
    hold_stack_free(thread.holds);
}

static inline Acquisition mutex_in(LockNamespace *space, uint64_t number)
{
    return (Acquisition){{space, address_of(0x10000 + number * 64), 0, 0, OBJECT_MUTEX, false},
                         MODE_EXCLUSIVE,
                         false,
                         .site = 1};
}

static inline Acquisition mutex(uint64_t number)
{
    return mutex_in(rig.space, number);
}

static inline void nest(Thread thread, const Acquisition *takings, size_t count)
{
    for (size_t depth = 0; depth < count; depth++) {
        if (depth == 0 || takings[depth].tried)
            hold_stack_set(thread.holds, depth, &takings[depth]);
        else
            rig.news = order_request(rig.graph, thread.holds, depth, &takings[depth], rig.stack,
                                     timeline_now(thread.timeline), ++rig.sequence);
    }
}

static inline void nest_alone(const Acquisition *takings, size_t count)
{
    const Thread thread = spawn(NULL);
    nest(thread, takings, count);
    finish(thread);
}

#define TAKINGS(...)                                                                               \
    (Acquisition[]){__VA_ARGS__}, sizeof((Acquisition[]){__VA_ARGS__}) / sizeof(Acquisition)
#define NEST(thread, ...) nest(thread, TAKINGS(__VA_ARGS__))
/* In a thread that nothing orders. */
#define ALONE(...) nest_alone(TAKINGS(__VA_ARGS__))

static inline void retire(Acquisition acquisition)
{
    order_retire(acquisition.lock.space, acquisition.lock.address, ++rig.sequence);
}
