/* The order graph's verdicts on random programs, against two oracles that share no code with it:
 * every interleaving, and every cycle of requests. */
#include "analysis/start_gates.h"
#include "tests/unit/lock_programs.h"
#include "tests/unit/run_cases.h"

enum { PROGRAMS = 6000, MOST_REQUESTS = THREADS * MOST_OPS };
enum { SAME_THREAD = 1, ORDERED = 2, GATED = 4 };

typedef struct {
    int threads[THREADS * MOST_OPS];
    int length;
} Schedule;

/* A run to the end in which every try succeeds. Later attempts preempt less. */
static bool try_schedule(const Program *program, int patience, Schedule *schedule)
{
    State state = {.key = 0};
    schedule->length = 0;
    for (int thread = 0, refusals = 0; refusals < 64;) {
        const Op *op = next_op(program, state, thread);
        State next = state;
        const bool takes = op->verb == LOCK || op->verb == TRY;
        const bool moves =
            (!takes || is_available(program, state, thread)) && step(program, &next, thread);
        if (moves) {
            schedule->threads[schedule->length++] = thread;
            state = next;
        }
        refusals = moves ? 0 : refusals + 1;
        if (!moves || !below(program->random, patience))
            thread = below(program->random, program->threads);
    }
    return has_finished(program, state);
}

typedef struct {
    int thread, barriers;
    const Op *op;
    int knows[THREADS]; /* how many of each thread's ops come before it */
} Request;

typedef struct {
    Timeline *timeline;
    HoldStack *holds;
    StartGates gates;
    Acquisition held[MOST_OPS];
    size_t depth, told; /* the graph is up to date on the first `told` holds */
    Request now;
} Thread;

typedef struct {
    const Program *program;
    OrderGraph *graph;
    LockNamespace *space;
    Thread threads[THREADS];
    Barrier *barriers[1 << THREADS];
    Request requests[MOST_REQUESTS];
    int request_count;
    bool follows_gates; /* every_cycle() does not know of them */
    unsigned reported;  /* a bit for each CycleClass */
} Run;

static bool is_writer_first(const Run *run, const Op *op)
{
    return run->program->types[op->object] == WRITER_FIRST;
}

static bool queues_behind(const Run *run, const Op *waiter, const Op *holder)
{
    return waiter->object == holder->object && is_writer_first(run, waiter) &&
           waiter->mode == MODE_READ && holder->mode == MODE_WRITE;
}

static bool waits_for_hold(const Op *waiter, const Op *holder)
{
    return (holder->owned | (waiter->mode == MODE_READ ? 0 : holder->readable)) >> waiter->object &
           1;
}

static unsigned apart(const Request *a, const Request *b)
{
    const unsigned gates =
        (a->op->owned & (b->op->owned | b->op->readable)) | (a->op->readable & b->op->owned);
    const bool ordered = a->thread == b->thread ? a->barriers != b->barriers
                                                : a->knows[a->thread] < b->knows[a->thread] ||
                                                      b->knows[b->thread] < a->knows[b->thread];
    return (gates ? GATED : 0) | (ordered ? ORDERED : 0) |
           (a->thread == b->thread ? SAME_THREAD : 0);
}

static CycleClass class_of(unsigned reasons)
{
    return reasons & GATED     ? CYCLE_GATED
           : reasons & ORDERED ? CYCLE_ORDERED
           : reasons           ? CYCLE_ONE_THREAD
                               : CYCLE_CONCURRENT;
}

/* A bit for each combination of reasons that some cycle extending the path has. */
static unsigned every_cycle(const Run *run, int *path, int length, unsigned reasons)
{
    const Op *last = run->requests[path[length - 1]].op;
    unsigned found = 0;
    for (int next = path[0]; next < run->request_count; next++) {
        const Request *request = &run->requests[next];
        if (!waits_for_hold(last, request->op) && !queues_behind(run, last, request->op))
            continue;
        found |= (unsigned)(next == path[0] && length > 1) << reasons;
        unsigned more = reasons;
        bool simple = true;
        for (int i = 0; i < length; i++) {
            const Request *other = &run->requests[path[i]];
            more |= apart(request, other);
            simple &= other->op->object != request->op->object ||
                      (i == length - 1 && queues_behind(run, other->op, request->op)) ||
                      (i == 0 && queues_behind(run, request->op, other->op));
        }
        path[length] = next;
        if (simple)
            found |= every_cycle(run, path, length + 1, more);
    }
    return found;
}

static bool check_cycle(const Cycle *cycle, void *context)
{
    Run *run = context;
    const CycleEdge *edges = (const CycleEdge *)(void *)cycle->edges->data;
    unsigned reasons = 0;
    for (guint i = 0; i < cycle->edges->len; i++) {
        const CycleEdge *next = &edges[(i + 1) % cycle->edges->len];
        const Request *request = &run->requests[edges[i].stack - 1];
        const Op *holder = run->requests[next->stack - 1].op;
        REQUIRE(edges[i].requested.lock.address == next->held.lock.address &&
                    edges[i].held.site == address_value(edges[i].held.lock.address) &&
                    edges[i].moment->identity->tid == request->thread &&
                    (next->queued ? queues_behind(run, request->op, holder)
                                  : waits_for_hold(request->op, holder)),
                "edge %u is wrong: %s", i, describe(run->program));
        for (guint j = 0; j < i; j++)
            reasons |= apart(request, &run->requests[edges[j].stack - 1]);
    }
    REQUIRE(cycle->judgement == class_of(reasons), "misjudged: %s", describe(run->program));
    run->reported |= 1U << cycle->judgement;
    return true;
}

static void take(Run *run, Thread *thread, const Op *op)
{
    const StackId site = 64 * (StackId)(op->object + 1);
    const Acquisition acquisition = {{run->space, address_of(site), 1, 0,
                                      op->mode == MODE_EXCLUSIVE ? OBJECT_MUTEX : OBJECT_RWLOCK,
                                      is_writer_first(run, op)},
                                     op->mode,
                                     op->verb == TRY,
                                     .site = site};
    const bool is_relock = (op->owned | op->readable) >> op->object & 1;
    const bool can_block = op->verb == LOCK && (!is_relock || is_writer_first(run, op));
    if (can_block && (thread->depth > 0 || (is_writer_first(run, op) && op->mode == MODE_WRITE))) {
        for (; thread->told < thread->depth; thread->told++)
            hold_stack_set(thread->holds, thread->told, &thread->held[thread->told]);
        thread->now.op = op;
        run->requests[run->request_count++] = thread->now;
        start_gates_note_order(&thread->gates, thread->holds, thread->told, thread->timeline);
        order_request(run->graph, thread->holds, thread->told++, &acquisition,
                      (StackId)run->request_count, timeline_now(thread->timeline),
                      (uint64_t)run->request_count);
    }
    thread->held[thread->depth++] = acquisition;
    bool is_certain = true;
    for (size_t i = 0; i < thread->depth; i++)
        is_certain &= !thread->held[i].tried;
    if (is_certain) {
        start_gates_ask(&thread->gates, acquisition.lock.address, op->mode);
        start_gates_catch_up(&thread->gates, thread->timeline);
    }
}

static void release(Thread *thread, const Op *op)
{
    size_t at = --thread->depth;
    while (thread->held[at].site != 64 * (StackId)(op->object + 1))
        at--;
    thread->told = MIN(thread->told, at);
    for (; at < thread->depth; at++)
        thread->held[at] = thread->held[at + 1];
}

static void learn(Thread *thread, const Thread *from)
{
    for (int i = 0; i < THREADS; i++)
        thread->now.knows[i] = MAX(thread->now.knows[i], from->now.knows[i]);
}

static void start(Run *run, int number, Thread *creator)
{
    ThreadIdentity *identity = identity_new(1, number);
    Thread *thread = &run->threads[number];
    thread->timeline = timeline_new(identity, creator ? creator->timeline : NULL);
    thread->holds = hold_stack_new();
    thread->now.thread = number;
    identity_unref(identity);
    if (creator)
        learn(thread, creator);
    if (!creator || !run->follows_gates)
        return;
    start_gates_create(&creator->gates, &thread->gates, creator->held, creator->depth);
    for (size_t i = 0; i < creator->depth; i++)
        creator->held[i].across_create = true;
    creator->told = 0;
}

static void meet(Run *run, int parties)
{
    Thread all = {0};
    if (!run->barriers[parties])
        run->barriers[parties] = barrier_new(NULL);
    for (int pass = 0; pass < 2; pass++) {
        for (int party = 0; party < THREADS; party++) {
            Thread *thread = &run->threads[party];
            if (parties >> party & 1 && pass == 0) {
                barrier_arrive(run->barriers[parties], thread->timeline,
                               (uint32_t)__builtin_popcount((unsigned)parties));
                thread->now.knows[party]++;
                thread->now.barriers++;
                learn(&all, thread);
            } else if (parties >> party & 1) {
                learn(thread, &all);
            }
        }
    }
}

static void perform(Run *run, int number)
{
    Thread *thread = &run->threads[number];
    const Op *op = &run->program->ops[number][thread->now.knows[number]];
    if (op->verb == LOCK || op->verb == TRY)
        take(run, thread, op);
    thread->now.knows[number] += op->verb != BARRIER;
    if (op->verb == UNLOCK) {
        release(thread, op);
    } else if (op->verb == CREATE) {
        start(run, op->object, thread);
    } else if (op->verb == BARRIER) {
        meet(run, op->object);
    } else if (op->verb == JOIN) {
        timeline_end(run->threads[op->object].timeline);
        timeline_join(thread->timeline, run->threads[op->object].timeline);
        learn(thread, &run->threads[op->object]);
    }
    if (op[1].verb == END)
        timeline_end(thread->timeline);
}

static OrderSummary replay(Run *run, const Schedule *schedule, CycleFilter filter)
{
    run->graph = order_new(&(OrderSettings){filter, false, check_cycle, run, 0});
    run->space = lock_namespace_new(run->graph, NULL, 0, NULL, NULL);
    start(run, 0, NULL);
    for (int i = 0; i < schedule->length; i++)
        perform(run, schedule->threads[i]);
    const OrderSummary summary = order_summary(run->graph);
    for (int i = 0; i < run->program->threads; i++) {
        start_gates_clear(&run->threads[i].gates);
        timeline_free(run->threads[i].timeline);
        hold_stack_free(run->threads[i].holds);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(run->barriers); i++)
        g_clear_pointer(&run->barriers[i], barrier_free);
    lock_namespace_release(run->space);
    order_free(run->graph);
    return summary;
}

static void make_schedule(const Program *program, Schedule *schedule)
{
    for (int patience = 1; !try_schedule(program, patience, schedule); patience++)
        REQUIRE(patience < 10000, "no schedule: %s", describe(program));
}

START_TEST(concurrent_cycles_are_the_deadlocks)
{
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    int deadlocks = 0, false_alarms = 0;
    for (int i = 0; i < PROGRAMS; i++) {
        Program program;
        Schedule schedule;
        generate(&program, random, (Shape)_i);
        make_schedule(&program, &schedule);
        Run run = {.program = &program, .follows_gates = true};
        const OrderSummary summary = replay(&run, &schedule, CYCLES_CONCURRENT);
        const bool truth = can_deadlock(&program);
        REQUIRE(!summary.search_was_cut, "cut: %s", describe(&program));
        REQUIRE(run.reported || !truth, "missed: %s", describe(&program));
        REQUIRE(!run.reported || truth || _i != NESTED, "false alarm: %s", describe(&program));
        deadlocks += truth;
        false_alarms += run.reported && !truth;
    }
    ck_assert_int_lt(false_alarms, PROGRAMS / 400);
    ck_assert_int_gt(deadlocks, PROGRAMS / 10);
    ck_assert_int_lt(deadlocks, PROGRAMS * 9 / 10);
}
END_TEST

START_TEST(each_level_reports_its_rows)
{
    static const unsigned admitted[] = {
        [CYCLES_CONCURRENT] = 1, [CYCLES_UNGUARDED] = 1 | 1 << SAME_THREAD, [CYCLES_ALL] = 0xff};
    g_autoptr(GRand) random = g_rand_new_with_seed(100 + (guint32)_i);
    unsigned classes_met = 0;
    for (int i = 0; i < PROGRAMS; i++) {
        Program program;
        Schedule schedule;
        generate(&program, random, (Shape)(i % 3));
        make_schedule(&program, &schedule);
        Run run = {.program = &program};
        const OrderSummary summary = replay(&run, &schedule, (CycleFilter)_i);
        unsigned cycles = 0, classes = 0;
        for (int first = 0, path[MOST_REQUESTS + 1]; first < run.request_count; first++) {
            path[0] = first;
            cycles |= every_cycle(&run, path, 1, 0);
        }
        for (unsigned reasons = 0; reasons < 8; reasons++)
            classes |= ((cycles & admitted[_i]) >> reasons & 1) << class_of(reasons);
        const unsigned best = classes & -classes & (1 << CYCLE_CONCURRENT | 1 << CYCLE_ONE_THREAD);
        REQUIRE(!(run.reported & ~classes) && !run.reported == !classes &&
                    (run.reported & best) == best,
                "reported %x of %x: %s", run.reported, classes, describe(&program));
        const bool by_order =
            cycles >> ORDERED & 1 && (_i == CYCLES_CONCURRENT || _i == CYCLES_UNGUARDED);
        REQUIRE(summary.ruled_out_by_order == by_order || (by_order && run.reported),
                "closing line: %s", describe(&program));
        classes_met |= run.reported;
    }
    ck_assert_uint_eq(classes_met, ((unsigned[]){0, 1, 3, 15})[_i]);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("programs");
    tcase_add_loop_test(tests, concurrent_cycles_are_the_deadlocks, NESTED, CREATE_UNDER_LOCK + 1);
    tcase_add_loop_test(tests, each_level_reports_its_rows, CYCLES_NONE, CYCLES_ALL + 1);
    return run_cases("order programs", tests);
}
