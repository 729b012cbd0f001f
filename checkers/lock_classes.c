/* --classes: reports cycles between classes of locks, across the whole tree. It does so at the end
 * of the run, as only then is it known what the classes are, and which cycles the locks themselves
 * have made. Those are for lock_order.c to judge. */
#include "base/each.h"
#include "base/hash.h"
#include "checkers/checker.h"
#include "checkers/class_finding.h"
#include "runtimes/lock_type.h"

enum { MOST_FINDINGS = 200, MOST_LOCK_CYCLES = 1 << 16, ALTERNATIVES_TO_SUPPRESSED = 64 };

/* A cycle that the order graph has found among single locks. */
typedef struct {
    bool is_gated;
    size_t count;
    ClassNode nodes[];
} LockCycle;

typedef struct {
    const Run *run;
    ClassUses *uses;
    ClassOrders *orders;
    GHashTable *lock_cycles; /* a hash of its nodes -> LockCycle */
    GHashTable *handed_off;  /* a set of ClassNodes */
    bool overflowed;
} ClassCheck;

/* The search at the end. Its sets have a word for each set of classes. */
typedef struct {
    const ClassCheck *check;
    GPtrArray *examples;
    GHashTable *settled, *gated;
    GHashTable *handed_off; /* a set of ClassNo */
    unsigned findings;
} ClassSearch;

static void on_event(void *state, Thread *thread, const Event *event)
{
    ClassCheck *check = state;
    SpaceHistory *history = thread->history->space;
    if (event->type == EVENT_REQUEST) {
        class_orders_add(check->orders, thread, event);
    } else if (event->type == EVENT_RETIRE) {
        class_uses_retire(check->uses, thread->process->space, hold_address(&event->object));
    } else if (event->type == EVENT_UNSEEN_HOLD) {
        class_orders_start_over(check->orders, thread->process->space);
    } else if (event->type == EVENT_SITE_SAMPLE) {
        const LockId lock = history_identify(history, event);
        class_uses_sample(check->uses, &lock, event->object.site);
    } else if (event->misuse == MISUSE_FOREIGN_UNLOCK) {
        const LockId lock = history_identify(history, event);
        g_hash_table_add(check->handed_off,
                         GUINT_TO_POINTER(class_uses_sample(check->uses, &lock, NO_STACK)));
    }
}

static Reply on_query(void *state, Thread *thread, const Query *query)
{
    if (query->kind == QUERY_NEW_ORDER)
        class_uses_name(((ClassCheck *)state)->uses, thread, query);
    return REPLY_YES;
}

static void on_lock_cycle(const Cycle *cycle, void *context)
{
    ClassCheck *check = context;
    EACH (const CycleEdge, edge, cycle->edges)
        if (tag_is_unsure(edge->held.lock.tag))
            return;
    g_autofree LockCycle *kept = g_malloc(sizeof *kept + cycle->edges->len * sizeof(ClassNode));
    *kept =
        (LockCycle){cycle->judgement == CYCLE_GATED && check->run->options->cycles != CYCLES_ALL,
                    cycle->edges->len};
    uint64_t hash = kept->is_gated;
    EACH (const CycleEdge, edge, cycle->edges) {
        kept->nodes[edge_index] =
            class_uses_node(check->uses, &(LockUse){&edge->requested, edge->stack, true, 0});
        hash += hash_pair(kept->nodes[edge_index], 0);
    }
    if (g_hash_table_size(check->lock_cycles) < MOST_LOCK_CYCLES)
        g_hash_table_insert(check->lock_cycles, GSIZE_TO_POINTER(hash), g_steal_pointer(&kept));
    else
        check->overflowed = true;
}

static void mark_stacks(void *context)
{
    const ClassCheck *check = context;
    class_uses_forget_stacks(check->uses);
    class_orders_mark_stacks(check->orders);
}

static ClassNo class_of(const ClassSearch *search, ClassNode node)
{
    return class_sets_class_of(class_uses_sets(search->check->uses), node);
}

/* Order and repeats do not count. */
static gpointer hash_classes(const ClassSearch *search, const ClassNode *nodes, size_t count)
{
    g_autoptr(GHashTable) distinct = g_hash_table_new(NULL, NULL);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        const ClassNo class = class_of(search, nodes[i]);
        sum += g_hash_table_add(distinct, GUINT_TO_POINTER(class)) ? hash_pair(class, 0) : 0;
    }
    return GSIZE_TO_POINTER(sum);
}

static void note_lock_cycle(void *key G_GNUC_UNUSED, void *data, void *context)
{
    const LockCycle *cycle = data;
    const ClassSearch *search = context;
    g_hash_table_add(cycle->is_gated ? search->gated : search->settled,
                     hash_classes(search, cycle->nodes, cycle->count));
}

static void note_handed_off(void *node, void *value G_GNUC_UNUSED, void *context)
{
    const ClassSearch *search = context;
    g_hash_table_add(search->handed_off,
                     GUINT_TO_POINTER(class_of(search, GPOINTER_TO_UINT(node))));
}

static bool on_class_cycle(const GArray *edges, void *context)
{
    ClassSearch *search = context;
    const ClassCheck *check = search->check;
    const Run *run = check->run;
    g_autofree ClassNode *nodes = g_new(ClassNode, edges->len);
    EACH (const ClassEdge, edge, edges) {
        const ExampleOrder *example = search->examples->pdata[edge->order];
        nodes[edge_index] = example->takings[example->holds].node;
    }
    const gpointer classes = hash_classes(search, nodes, edges->len);
    if (g_hash_table_contains(search->settled, classes) || search->findings > MOST_FINDINGS ||
        outcome_is_halted(run->outcome))
        return true;
    g_autoptr(Finding) finding = class_finding_new(run->tree, check->uses, search->examples, edges,
                                                   g_hash_table_contains(search->gated, classes));
    if (report_suppresses(run->report, finding))
        return false;
    g_hash_table_add(search->settled, classes);
    if (report_knows(run->report, finding) || ++search->findings <= MOST_FINDINGS)
        report_finding(run->report, finding);
    return true;
}

/* A lock of a mixed class may still be a common lock, but no cycle passes through a request for it.
 * Holding a lock that is passed between threads proves nothing. */
static void add_example(const ClassSearch *search, ClassGraph *graph, uint32_t number)
{
    const ExampleOrder *example = search->examples->pdata[number];
    ClassOrder order = {.holds = example->holds};
    for (size_t i = 0; i <= example->holds; i++) {
        const ExampleTaking *taking = &example->takings[i];
        order.takings[i] =
            (ClassTaking){class_of(search, taking->node), taking->mode, taking->writer_first};
    }
    const ClassNo wanted = order.takings[order.holds].class;
    if (!class_sets_is_mixed(class_uses_sets(search->check->uses), wanted) &&
        !g_hash_table_contains(search->handed_off, GUINT_TO_POINTER(wanted)))
        class_graph_add(graph, &order, number);
}

static void remark_on_bounds(const ClassSearch *search, const ClassGraph *graph)
{
    const ClassCheck *check = search->check;
    Report *report = check->run->report;
    if (search->findings > MOST_FINDINGS)
        report_remark(report, REMARK_BLIND,
                      "only the first %d cycles between lock classes are reported; fix or suppress "
                      "some to see the rest",
                      MOST_FINDINGS);
    if (check->overflowed || class_uses_overflowed(check->uses) ||
        class_orders_overflowed(check->orders) || class_graph_search_was_cut(graph))
        report_remark(report, REMARK_BLIND,
                      "--classes hit one of its bounds, so some cycles between lock classes may "
                      "have been missed; a run of fewer programs or tests can be checked in full");
}

static void finish(void *state)
{
    const ClassCheck *check = state;
    class_sets_resolve(class_uses_sets(check->uses));
    g_autoptr(GPtrArray) examples = class_orders_list(check->orders);
    g_autoptr(GHashTable) settled = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) gated = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) handed_off = g_hash_table_new(NULL, NULL);
    ClassSearch search = {check, examples, settled, gated, handed_off, 0};
    g_hash_table_foreach(check->lock_cycles, note_lock_cycle, &search);
    g_hash_table_foreach(check->handed_off, note_handed_off, &search);
    g_autoptr(ClassGraph) graph = class_graph_new(
        on_class_cycle, &search,
        report_has_suppressions(check->run->report) ? ALTERNATIVES_TO_SUPPRESSED : 1);
    for (guint number = 0; number < examples->len; number++)
        add_example(&search, graph, number);
    remark_on_bounds(&search, graph);
    if (examples->len > 0)
        report_remark(check->run->report, REMARK_DETAIL,
                      "--classes compared %u ways to take one lock under others", examples->len);
}

static void *start(const Run *run)
{
    if (!run->options->classes || run->steering)
        return NULL;
    ClassCheck *check = g_new(ClassCheck, 1);
    ClassUses *uses = class_uses_new();
    *check = (ClassCheck){run, uses, class_orders_new(uses),
                          .lock_cycles = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                          .handed_off = g_hash_table_new(NULL, NULL)};
    history_observe(run->history, (HistoryObserver){on_lock_cycle, mark_stacks, check});
    return check;
}

static void free_check(void *state)
{
    ClassCheck *check = state;
    g_hash_table_unref(check->handed_off);
    g_hash_table_unref(check->lock_cycles);
    class_orders_free(check->orders);
    class_uses_free(check->uses);
    g_free(check);
}

const Checker class_checker = {
    start,
    EVENT_BIT(EVENT_REQUEST) | EVENT_BIT(EVENT_SITE_SAMPLE) | EVENT_BIT(EVENT_RETIRE) |
        EVENT_BIT(EVENT_MISUSE) | EVENT_BIT(EVENT_UNSEEN_HOLD),
    on_event,
    on_query,
    .finish = finish,
    free_check,
};
