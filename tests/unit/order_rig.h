/* An order graph, with short ways to run threads against it. */
#pragma once

#include "analysis/order.h"
#include "base/each.h"
#include "tests/unit/run_cases.h"

static struct {
    OrderGraph *graph;
    Space *space;
    uint64_t sequence;
    StackId stack;    /* of the requests to come */
    StackId rejected; /* cycles through this stack are refused */
    size_t cycles, length;
    CycleClass judgement;
    uint64_t identity;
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
    return true;
}

static inline Space *new_space(Space *parent)
{
    return space_new(rig.graph, parent, rig.sequence, NULL, NULL);
}

static inline void rig_open(CycleFilter filter)
{
    rig = (typeof(rig)){.stack = 1};
    rig.graph = order_new(&(OrderSettings){filter, true, note_cycle, NULL});
    rig.space = new_space(NULL);
}

static inline size_t record_count(void)
{
    const OrderSummary summary = order_summary(rig.graph);
    return summary.locks + summary.chains + summary.witnesses;
}

static inline void rig_close(void)
{
    space_release(rig.space);
    REQUIRE(record_count() == 0, "records outlive their spaces");
    order_free(rig.graph);
}

static inline Thread spawn(const Thread *creator)
{
    Actor *actor = actor_new(1, 1);
    const Thread thread = {timeline_new(actor, creator ? creator->timeline : NULL),
                           hold_stack_new()};
    actor_unref(actor);
    return thread;
}

static inline void finish(Thread thread)
{
    timeline_free(thread.timeline);
    hold_stack_free(thread.holds);
}

static inline Taking mutex_in(Space *space, uint64_t number)
{
    return (Taking){{space, address_of(0x10000 + number * 64), 0, 0, OBJECT_MUTEX, false},
                    MODE_EXCLUSIVE,
                    false,
                    .site = 1};
}

static inline Taking mutex(uint64_t number)
{
    return mutex_in(rig.space, number);
}

static inline void nest(Thread thread, const Taking *takings, size_t count)
{
    for (size_t depth = 0; depth < count; depth++) {
        if (depth == 0 || takings[depth].tried)
            hold_stack_set(thread.holds, depth, &takings[depth]);
        else
            order_request(rig.graph, thread.holds, depth, &takings[depth], rig.stack,
                          timeline_now(thread.timeline), ++rig.sequence);
    }
}

static inline void nest_alone(const Taking *takings, size_t count)
{
    const Thread thread = spawn(NULL);
    nest(thread, takings, count);
    finish(thread);
}

#define TAKINGS(...) (Taking[]){__VA_ARGS__}, sizeof((Taking[]){__VA_ARGS__}) / sizeof(Taking)
#define NEST(thread, ...) nest(thread, TAKINGS(__VA_ARGS__))
/* In a thread that nothing orders. */
#define ALONE(...) nest_alone(TAKINGS(__VA_ARGS__))

static inline void retire(Taking taking)
{
    order_retire(taking.lock.space, taking.lock.address, ++rig.sequence);
}
