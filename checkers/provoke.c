#include "checkers/provoke.h"

#include "base/each.h"
#include "checkers/checker.h"
#include "symbolize/unwind/stacks.h"
#include "tracee/lock_key.h"
#include "tracee/syscalls.h"

#include <sys/syscall.h>

enum { LEAST_HOLD_US = 2000000, TICK_US = 2000, HOLDS_PER_RUN = 4, MOST_PROVOKED = 10 };

/* Sites and static locks are module offsets, so they survive address randomisation. Heap locks have
 * no such name: the first run picks the same threads, and the second any that line up. */
typedef enum { SAME_THREADS, ANY_THREADS, ATTEMPTS } Attempt;

typedef struct {
    Thread *thread;
    guint edge;
    LockKey wanted;
    GArray *holds; /* of LockKey */
    int64_t until_us;
} HeldThread;

struct Steering {
    const Prediction *prediction;
    Attempt attempt;
    int64_t hold_us, spent_us, last_tick_us;
    GArray *held;
    unsigned quiet_ticks;
    const ProcessTree *tree;
};

static void clear_held(void *data)
{
    g_array_unref(((HeldThread *)data)->holds);
}

static bool is_lock(const PredictedLock *predicted, AddressSpace *space, Address address)
{
    const Place place = layout_locate(space->layout, address);
    return place.module == predicted->place.module &&
           (!place.module || place.offset == predicted->place.offset);
}

static bool fits_edge(const Steering *steering, const PredictedEdge *edge, const Thread *thread,
                      const GArray *holds)
{
    AddressSpace *space = thread->process->space;
    const Acquisition *request = &thread->history->request;
    Address wanted;
    AddressSpace *home = history_locate(&request->lock, &wanted);
    if (stack_call_site(request->site) != stack_call_site(edge->request_site) ||
        !is_lock(&edge->requested, home, wanted) ||
        (steering->attempt == SAME_THREADS &&
         thread->history->identity->ordinal != edge->identity->ordinal))
        return false;
    EACH (const Hold, hold, holds)
        if (stack_call_site(hold->site) == stack_call_site(edge->held_site) &&
            is_lock(&edge->held, space, hold->lock))
            return true;
    return edge->queued;
}

static bool holds_up(const HeldThread *holder, const HeldThread *waiter)
{
    EACH (const LockKey, hold, holder->holds)
        if (lock_key_equal(hold, &waiter->wanted))
            return true;
    return false;
}

static const HeldThread *held_at(const Steering *steering, guint edge)
{
    EACH (const HeldThread, held, steering->held)
        if (held->edge == edge)
            return held;
    return NULL;
}

/* The neighbours that are in place already must be the ones that it would really wait with. */
static bool lines_up(const Steering *steering, const HeldThread *newcomer)
{
    const GArray *edges = steering->prediction->edges;
    const guint next_edge = (newcomer->edge + 1) % edges->len;
    const HeldThread *next = held_at(steering, next_edge);
    const HeldThread *previous = held_at(steering, (newcomer->edge + edges->len - 1) % edges->len);
    return !held_at(steering, newcomer->edge) &&
           (!next || g_array_index(edges, PredictedEdge, next_edge).queued ||
            holds_up(next, newcomer)) &&
           (!previous || g_array_index(edges, PredictedEdge, newcomer->edge).queued ||
            holds_up(newcomer, previous));
}

static GArray *keys_of(Target *target, const GArray *holds)
{
    GArray *keys = g_array_new(false, false, sizeof(LockKey));
    EACH (const Hold, hold, holds) {
        const LockKey key = lock_key(target, hold->lock);
        g_array_append_val(keys, key);
    }
    return keys;
}

static Reply on_query(void *state, Thread *thread, const Query *query)
{
    Steering *steering = state;
    if (query->kind != QUERY_STEER || steering->spent_us >= steering->hold_us)
        return REPLY_YES;
    g_autoptr(GArray) holds = probes_holds(thread->probes, (HoldFilter){0});
    Address wanted;
    Target *home = history_locate(&thread->history->request.lock, &wanted)->target;
    Reply answer = REPLY_YES;
    EACH (const PredictedEdge, edge, steering->prediction->edges) {
        if (!fits_edge(steering, edge, thread, holds))
            continue;
        HeldThread newcomer = {thread, edge_index, lock_key(home, wanted),
                               keys_of(thread->process->space->target, holds),
                               g_get_monotonic_time() + steering->hold_us};
        answer = REPLY_NO;
        if (lines_up(steering, &newcomer)) {
            g_array_append_val(steering->held, newcomer);
            return REPLY_LATER;
        }
        clear_held(&newcomer);
    }
    return answer;
}

static void let_go(Steering *steering, guint index)
{
    Thread *thread = g_array_index(steering->held, HeldThread, index).thread;
    g_array_remove_index(steering->held, index);
    steering->quiet_ticks = 0;
    thread_reply(thread, false);
}

static bool is_held(const Steering *steering, const Thread *thread)
{
    EACH (const HeldThread, held, steering->held)
        if (held->thread == thread)
            return true;
    return false;
}

/* Then waiting longer cannot help: somebody needs a lock that a held thread has. */
static bool all_others_wait(const Steering *steering)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, steering->tree->threads);
    for (gpointer next; g_hash_table_iter_next(&each, NULL, &next);) {
        const ProcCall call =
            is_held(steering, next) ? (ProcCall){0} : proc_call(((const Thread *)next)->tid);
        const Syscall *known = syscall_in(&call);
        const bool waits = known && (known->kind == OBJECT_CHILD ||
                                     (call.number == SYS_futex && !call.arguments[3]));
        if (call.state != CALL_UNREADABLE && !waits)
            return false;
    }
    return true;
}

/* One pass can miss a thread that wakes another and then sleeps itself. */
static bool others_keep_waiting(Steering *steering)
{
    steering->quiet_ticks = all_others_wait(steering) ? steering->quiet_ticks + 1 : 0;
    return steering->quiet_ticks >= 2;
}

/* A writer has to be in the queue before the reader that is to wait behind it. */
static void close_cycle(Steering *steering)
{
    enum { QUEUEING_US = 20000 };
    for (guint i = steering->held->len; i-- > 0;) {
        if (g_array_index(steering->prediction->edges, PredictedEdge,
                          g_array_index(steering->held, HeldThread, i).edge)
                .queued) {
            let_go(steering, i);
            g_usleep(QUEUEING_US);
        }
    }
    while (steering->held->len > 0)
        let_go(steering, 0);
}

static int64_t on_tick(void *state, int64_t now)
{
    Steering *steering = state;
    steering->spent_us += steering->held->len ? now - steering->last_tick_us : 0;
    steering->last_tick_us = now;
    if (steering->held->len == steering->prediction->edges->len)
        close_cycle(steering);
    else if (steering->held->len > 0 &&
             (now >= g_array_index(steering->held, HeldThread, 0).until_us ||
              others_keep_waiting(steering)))
        let_go(steering, 0);
    return now + TICK_US;
}

static void on_thread_end(void *state, Thread *thread)
{
    const Steering *steering = state;
    for (guint i = steering->held->len; i-- > 0;)
        if (g_array_index(steering->held, HeldThread, i).thread == thread)
            g_array_remove_index(steering->held, i);
}

static void *start(const Run *run)
{
    if (run->steering)
        run->steering->tree = run->tree;
    return run->steering;
}

const Checker provoke_checker = {start, .on_query = on_query, .on_thread_end = on_thread_end,
                                 .on_tick = on_tick};

static bool may_go_on(const Run *first)
{
    return !outcome_has(first->outcome, MILESTONE_INTERRUPTED) && !outcome_failure(first->outcome);
}

static bool provoke(const Run *first, const Prediction *prediction, int64_t hold_us)
{
    bool happened = false;
    for (Attempt attempt = 0; attempt < ATTEMPTS && !happened && may_go_on(first); attempt++) {
        g_autoptr(GArray) held = g_array_new(false, false, sizeof(HeldThread));
        g_array_set_clear_func(held, clear_held);
        happened = first->run_again(first, &(Steering){prediction, attempt, hold_us, .held = held},
                                    HOLDS_PER_RUN * hold_us);
    }
    return happened;
}

void provoke_predictions(const Run *first, const GPtrArray *predictions)
{
    const int64_t first_run_us = g_get_monotonic_time() - first->started_us;
    int tried = 0;
    EACH_POINTER (Prediction, prediction, predictions) {
        if (prediction->settled || !may_go_on(first))
            continue;
        if (++tried > MOST_PROVOKED) {
            report_remark(first->report, REMARK_BLIND,
                          "--provoke tried only the first %d potential deadlocks", MOST_PROVOKED);
            break;
        }
        prediction->settled = provoke(first, prediction, MAX(LEAST_HOLD_US, 2 * first_run_us));
        prediction->resisted = !prediction->settled;
    }
}
