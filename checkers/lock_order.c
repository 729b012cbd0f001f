#include "checkers/prediction.h"

#include "base/each.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "checkers/stack_snapshots.h"
#include "hangs/hang_finding.h"
#include "history/history.h"
#include "symbolize/names/names.h"
#include "symbolize/unwind/stacks.h"

enum {
    QUIET_US = 250000,
    COUNTING_US = 2000000,
    LONGEST_REQUEST_US = 10000000,
    MOST_PREDICTIONS = 200,
};

struct Predictions {
    Session *session;
    GPtrArray *all;
    GHashTable *by_locks, *by_sites; /* a hash -> Prediction */
    GHashTable *suppressed;          /* a hash of whole stacks -> whether a rule matches */
    bool overflowed;
};

static PredictedLock predicted_lock(const LockId *lock)
{
    if (!lock->space)
        return (PredictedLock){0};
    const NamespaceOrigin *origin = lock_namespace_label(lock->space);
    const Address address = address_add(lock->address, (int64_t)origin->base);
    return (PredictedLock){space_ref(origin->memory), address,
                           layout_locate(origin->memory->layout, address), lock->kind, lock->tag};
}

static void clear_edge(void *data)
{
    const PredictedEdge *edge = data;
    space_unref(edge->held.memory);
    space_unref(edge->requested.memory);
    identity_unref(edge->identity);
}

static void clear_cycle(Prediction *prediction)
{
    g_clear_pointer(&prediction->edges, g_array_unref);
    g_clear_pointer(&prediction->gate.memory, space_unref);
    g_clear_pointer(&prediction->finding, finding_free);
}

static void free_prediction(void *data)
{
    clear_cycle(data);
    g_free(data);
}

static void set_cycle(Prediction *prediction, const Cycle *cycle)
{
    clear_cycle(prediction);
    prediction->edges = g_array_new(false, false, sizeof(PredictedEdge));
    g_array_set_clear_func(prediction->edges, clear_edge);
    EACH (const CycleEdge, edge, cycle->edges) {
        const PredictedEdge copy = {predicted_lock(&edge->held.lock),
                                    predicted_lock(&edge->requested.lock),
                                    edge->requested_serial,
                                    edge->held.mode,
                                    edge->requested.mode,
                                    edge->held.site,
                                    edge->requested.site,
                                    edge->stack,
                                    edge->queued,
                                    identity_ref(edge->moment->identity)};
        g_array_append_val(prediction->edges, copy);
    }
    prediction->judgement = cycle->judgement;
    prediction->gate = predicted_lock(&cycle->gate);
}

Predictions *predictions_new(Session *session)
{
    const Predictions fresh = {session,
                               g_ptr_array_new_with_free_func(free_prediction),
                               g_hash_table_new(NULL, NULL),
                               g_hash_table_new(NULL, NULL),
                               g_hash_table_new(NULL, NULL),
                               false};
    return g_memdup2(&fresh, sizeof fresh);
}

void predictions_free(Predictions *predictions)
{
    g_ptr_array_unref(predictions->all);
    g_hash_table_unref(predictions->by_locks);
    g_hash_table_unref(predictions->by_sites);
    g_hash_table_unref(predictions->suppressed);
    g_free(predictions);
}

const GPtrArray *predictions_all(const Predictions *predictions)
{
    return predictions->all;
}

static void add_process(Finding *finding, const Session *session, pid_t pid, AddressSpace *fallback)
{
    const Process *process = process_find(session, pid);
    AddressSpace *memory = process && fallback->pid != pid ? process->memory : fallback;
    EACH_POINTER (const FindingProcess, listed, finding->processes)
        if (listed->pid == pid)
            return;
    space_read_name(memory);
    finding_add_process(finding, pid, process ? process->parent : 0, memory->name,
                        memory->command_line);
}

/* Without `namers`, the lock stays unnamed. */
static FindingObject *describe_lock(Finding *finding, GHashTable *namers, const PredictedLock *lock)
{
    AddressSpace *memory = lock->memory;
    FindingObject *object = finding_add_object(finding, lock->kind, memory->pid, lock->address);
    if (!namers)
        return object;
    Namer *namer = g_hash_table_lookup(namers, memory);
    if (!namer)
        g_hash_table_insert(namers, memory, namer = namer_new(memory->layout));
    object->name = namer_name(namer, lock->address, lock->kind);
    if (!object->name)
        object->name = glimpse_name(memory, lock->address, lock->tag, lock->kind);
    finding_note_misuse(finding, memory, object);
    return object;
}

static Finding *build_finding(const Session *session, const Prediction *prediction,
                              GHashTable *namers)
{
    const GArray *edges = prediction->edges;
    Finding *finding = finding_new(FINDING_POTENTIAL_DEADLOCK,
                                   g_array_index(edges, PredictedEdge, 0).identity->pid);
    FindingObject *object = NULL;
    finding->cycle = prediction->judgement;
    EACH (const PredictedEdge, edge, edges) {
        ThreadIdentity *identity = edge->identity;
        if (thread_find(session, identity->tid))
            proc_thread_name(identity->tid, identity->name);
        FindingThread *thread = finding_add_thread(finding, identity->pid, identity->tid,
                                                   *identity->name ? identity->name : NULL);
        thread->activity = ACTIVITY_REQUESTED;
        thread->mode = edge->mode;
        thread->stack = stack_trace(edge->stack);
        thread->created = stack_trace(identity->created);
        /* A queued writer and the reader behind it ask for the same lock. */
        const PredictedEdge *first = &g_array_index(edges, PredictedEdge, 0);
        if (edge_index > 0 && edge->requested_serial == first->requested_serial)
            object = ((const FindingThread *)finding->threads->pdata[0])->object;
        else if (!edge->queued || !object)
            object = describe_lock(finding, namers, &edge->requested);
        thread->object = object;
        add_process(finding, session, identity->pid, edge->requested.memory);
    }
    EACH_POINTER (FindingThread, waiter, finding->threads) {
        const guint next = (waiter_index + 1) % edges->len;
        const PredictedEdge *edge = &g_array_index(edges, PredictedEdge, next);
        FindingThread *holder = g_ptr_array_index(finding->threads, next);
        g_ptr_array_add(waiter->blockers, holder);
        waiter->blockers_hold = !edge->queued;
        if (!edge->queued)
            finding_add_hold(holder, waiter->object, edge->held_mode, stack_trace(edge->held_site));
        if (!waiter->object->name)
            waiter->object->first_taken = stack_trace(edge->held_site);
    }
    if (prediction->gate.memory)
        finding->gate = describe_lock(finding, namers, &prediction->gate);
    return finding;
}

static Finding *describe(const Session *session, const Prediction *prediction)
{
    g_autoptr(GHashTable) namers =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)namer_free);
    return build_finding(session, prediction, namers);
}

/* Order and repeats do not count, so rings of any length from one line of code are alike. */
static gpointer hash_edges(const Cycle *cycle, bool whole_stacks)
{
    g_autoptr(GHashTable) distinct = g_hash_table_new(NULL, NULL);
    uint64_t sum = !whole_stacks && cycle->judgement >= CYCLE_GATED;
    EACH (const CycleEdge, edge, cycle->edges) {
        const uint64_t hash = whole_stacks ? hash_pair(edge->held.site, edge->stack)
                                           : hash_pair(stack_call_site(edge->held.site),
                                                       stack_call_site(edge->requested.site));
        sum += g_hash_table_add(distinct, GSIZE_TO_POINTER(hash)) ? hash : 0;
    }
    return GSIZE_TO_POINTER(sum);
}

/* The search needs the answer at once, and a target may be stopped meanwhile. So each set of stacks
 * is looked up once, and no lock is named: rules do not match a lock's name. */
static bool is_suppressed(Predictions *predictions, const Cycle *cycle)
{
    Report *report = predictions->session->report;
    gpointer verdict;
    if (!report_has_suppressions(report))
        return false;
    const gpointer key = hash_edges(cycle, true);
    if (!g_hash_table_lookup_extended(predictions->suppressed, key, NULL, &verdict)) {
        Prediction trial = {0};
        set_cycle(&trial, cycle);
        trial.finding = build_finding(predictions->session, &trial, NULL);
        verdict = GINT_TO_POINTER(report_suppresses(report, trial.finding));
        g_hash_table_insert(predictions->suppressed, key, verdict);
        clear_cycle(&trial);
    }
    return verdict != NULL;
}

bool predictions_offer(const Cycle *cycle, void *context)
{
    enum { LOCK_SETS_KEPT = 1 << 20 };
    Predictions *predictions = context;
    if (is_suppressed(predictions, cycle))
        return false;
    /* A cycle that was only kept apart must not stand in for one that is not. */
    const gpointer locks = GSIZE_TO_POINTER(cycle->identity + (cycle->judgement >= CYCLE_GATED));
    Prediction *prediction = g_hash_table_lookup(predictions->by_locks, locks);
    if (!prediction) {
        const gpointer sites = hash_edges(cycle, false);
        prediction = g_hash_table_lookup(predictions->by_sites, sites);
        predictions->overflowed |= !prediction && predictions->all->len == MOST_PREDICTIONS;
        if (!prediction && predictions->overflowed)
            return true;
        if (!prediction) {
            prediction = g_new0(Prediction, 1);
            prediction->found_us = g_get_monotonic_time();
            set_cycle(prediction, cycle);
            g_ptr_array_add(predictions->all, prediction);
            g_hash_table_insert(predictions->by_sites, sites, prediction);
        }
        prediction->count++;
        prediction->counted_us = g_get_monotonic_time();
        if (g_hash_table_size(predictions->by_locks) < LOCK_SETS_KEPT)
            g_hash_table_insert(predictions->by_locks, locks, prediction);
    }
    const bool is_better =
        cycle->judgement < prediction->judgement ||
        (cycle->judgement == prediction->judgement && cycle->edges->len < prediction->edges->len);
    if (is_better && !prediction->settled)
        set_cycle(prediction, cycle);
    return true;
}

static void settle(Predictions *predictions, Prediction *prediction)
{
    Session *session = predictions->session;
    if (!prediction->finding)
        prediction->finding = describe(session, prediction);
    if (session->options->provoke && !session->provoked)
        return;
    prediction->settled = true;
    prediction->finding->count = prediction->count_told = prediction->count;
    if (prediction->resisted)
        finding_add_note(prediction->finding, NULL,
                         "--provoke could not make this cycle close; something that dlwatch does "
                         "not see may keep the sides apart");
    report_finding(session->report, prediction->finding);
    g_clear_pointer(&prediction->finding, finding_free);
    session_note_prediction(session);
}

/* 0 if the lock there has been in no order. */
static LockSerial serial_at(AddressSpace *memory, Address address)
{
    if (!memory->history)
        return 0;
    const LockSerial private = order_lock_serial(memory->history->space, address);
    const Mapping *mapping = private ? NULL : target_mapping_at(memory->target, address);
    if (!mapping || !mapping->shared)
        return private;
    const LockId shared = history_lock_id(memory, OP_UNTAGGED | OP_SHARED, address, 0, 0);
    return order_lock_serial(shared.space, shared.address);
}

/* A read or spin request looks like a hold from outside, so those get time for a sweep instead. */
static bool may_still_be_waiting(const Session *session, const Prediction *prediction, int64_t now)
{
    EACH (const PredictedEdge, edge, prediction->edges) {
        const Thread *thread = thread_find(session, edge->identity->tid);
        size_t count = 0;
        const HoldEntry *holds =
            thread && thread->track ? track_holds(thread->track, &count) : NULL;
        if (count == 0 ||
            serial_at(thread->process->memory, holds[count - 1].lock) != edge->requested_serial)
            continue;
        const bool names_owner = edge->mode != MODE_READ && edge->requested.kind <= OBJECT_RWLOCK;
        if (names_owner ? !supervisor_run_still_held(thread->track, &holds[count - 1], NULL)
                        : now < prediction->found_us + QUIET_US)
            return true;
    }
    return false;
}

void predictions_flush_due(Predictions *predictions)
{
    const Session *session = predictions->session;
    const int64_t now = g_get_monotonic_time();
    EACH_POINTER (Prediction, prediction, predictions->all) {
        const int64_t age = now - prediction->found_us;
        const bool counted = session->options->halt_on_error || age >= COUNTING_US ||
                             now >= prediction->counted_us + QUIET_US;
        if (!prediction->settled && !session->over && !session->last_look_us && counted &&
            (age >= LONGEST_REQUEST_US || !may_still_be_waiting(session, prediction, now)))
            settle(predictions, prediction);
    }
}

void predictions_flush_for(Predictions *predictions, const AddressSpace *memory)
{
    /* A download must not hold up the exit. */
    if (g_getenv("DEBUGINFOD_URLS"))
        return;
    EACH_POINTER (Prediction, prediction, predictions->all)
        if (!prediction->settled && !prediction->finding &&
            g_array_index(prediction->edges, PredictedEdge, 0).requested.memory == memory)
            prediction->finding = describe(predictions->session, prediction);
}

void predictions_drop_come_true(Predictions *predictions, const TreeSample *tree)
{
    g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if (thread->proof.deadlocked && thread->wait.address)
            g_hash_table_add(awaited, GSIZE_TO_POINTER(serial_at(process_of(thread)->memory,
                                                                 thread->wait.address)));
    EACH_POINTER (Prediction, prediction, predictions->all) {
        guint matches = 0;
        EACH (const PredictedEdge, edge, prediction->edges)
            matches += g_hash_table_contains(awaited, GSIZE_TO_POINTER(edge->requested_serial));
        prediction->settled |= matches >= 2;
    }
}

void predictions_finish(Predictions *predictions)
{
    const Session *session = predictions->session;
    Report *report = session->report;
    const OrderSummary summary = order_summary(session->order);
    uint64_t late = 0;
    EACH_POINTER (Prediction, prediction, predictions->all) {
        if (!prediction->settled && !(session->options->halt_on_error && session->predicted))
            settle(predictions, prediction);
        late += prediction->count_told ? prediction->count - prediction->count_told : 0;
    }
    if (late)
        report_remark(report, REMARK_CLOSING,
                      "%" G_GUINT64_FORMAT
                      " more lock-order cycles came from call sites reported above",
                      late);
    if (predictions->overflowed)
        report_remark(report, REMARK_BLIND,
                      "only the first %d potential deadlocks are reported; fix or suppress some to "
                      "see the rest",
                      MOST_PREDICTIONS);
    if (summary.search_was_cut)
        report_remark(
            report, REMARK_BLIND,
            "the search for lock-order cycles hit its bound, so some may have been missed; "
            "a run with fewer locks or threads can be searched in full");
    if (summary.ruled_out_by_order)
        report_remark(report, REMARK_CLOSING,
                      "a lock-order cycle was ruled out only by thread creation, a join or a "
                      "barrier; --cycles=all shows it");
}
