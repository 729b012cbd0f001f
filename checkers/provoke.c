#include "checkers/provoke.h"

#include "base/each.h"
#include "checkers/checker.h"
#include "symbolize/unwind/stacks.h"
#include "tracee/lock_key.h"
#include "tracee/syscalls.h"

#include <sys/syscall.h>

enum { LEAST_DELAY_US = 2000000, TICK_US = 2000, DELAYS_PER_RUN = 4, MOST_PROVOKED = 10 };

/* Sites and static locks are module offsets, so they survive address randomisation. Heap locks have
 * no such name: the first run picks the same threads, and the second any that line up. */
typedef enum { SAME_THREADS, ANY_THREADS, ATTEMPTS } Attempt;

typedef struct {
    Thread *thread;
    guint edge;
    LockKey wanted;
    GArray *holds; /* of LockKey */
    int64_t until_us;
} DelayedThread;

struct Steering {
    const Prediction *prediction;
    Attempt attempt;
    int64_t delay_us, spent_us, last_tick_us;
    GArray *delayed;
    unsigned idle_ticks;
    const ProcessTree *tree;
};

static void clear_delayed(void *data)
{
    g_array_unref(((DelayedThread *)data)->holds);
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

static bool blocks(const DelayedThread *holder, const DelayedThread *waiter)
{
    EACH (const LockKey, hold, holder->holds)
        if (lock_key_equal(hold, &waiter->wanted))
            return true;
    return false;
}

static const DelayedThread *delayed_at(const Steering *steering, guint edge)
{
    EACH (const DelayedThread, delayed, steering->delayed)
        if (delayed->edge == edge)
            return delayed;
    return NULL;
}

/* The neighbours that are in place already must be the ones that it would really wait with. */
static bool lines_up(const Steering *steering, const DelayedThread *candidate)
{
    const GArray *edges = steering->prediction->edges;
    const guint next_edge = (candidate->edge + 1) % edges->len;
    const DelayedThread *next = delayed_at(steering, next_edge);
    const DelayedThread *previous =
        delayed_at(steering, (candidate->edge + edges->len - 1) % edges->len);
    return !delayed_at(steering, candidate->edge) &&
           (!next || g_array_index(edges, PredictedEdge, next_edge).queued ||
            blocks(next, candidate)) &&
           (!previous || g_array_index(edges, PredictedEdge, candidate->edge).queued ||
            blocks(candidate, previous));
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
    if (query->kind != QUERY_STEER || steering->spent_us >= steering->delay_us)
        return REPLY_YES;
    g_autoptr(GArray) holds = probes_holds(thread->probes, (HoldFilter){0});
    Address wanted;
    Target *home = history_locate(&thread->history->request.lock, &wanted)->target;
    Reply answer = REPLY_YES;
    EACH (const PredictedEdge, edge, steering->prediction->edges) {
        if (!fits_edge(steering, edge, thread, holds))
            continue;
        DelayedThread candidate = {thread, edge_index, lock_key(home, wanted),
                                   keys_of(thread->process->space->target, holds),
                                   g_get_monotonic_time() + steering->delay_us};
        answer = REPLY_NO;
        if (lines_up(steering, &candidate)) {
            g_array_append_val(steering->delayed, candidate);
            return REPLY_LATER;
        }
        clear_delayed(&candidate);
    }
    return answer;
}

static void resume(Steering *steering, guint index)
{
    Thread *thread = g_array_index(steering->delayed, DelayedThread, index).thread;
    g_array_remove_index(steering->delayed, index);
    steering->idle_ticks = 0;
    thread_reply(thread, false);
}

static bool is_delayed(const Steering *steering, const Thread *thread)
{
    EACH (const DelayedThread, delayed, steering->delayed)
        if (delayed->thread == thread)
            return true;
    return false;
}

static bool waits_or_is_gone(pid_t tid)
{
    ProcStatus status;
    const ProcCall call = proc_call(tid);
    const Syscall *known = syscall_in(&call);
    return call.state == CALL_UNREADABLE ||
           (known &&
            (known->kind == OBJECT_CHILD || (call.number == SYS_futex && !call.arguments[3]))) ||
           (call.state == CALL_NONE && !(proc_status(tid, &status) && status.has_memory));
}

/* Then waiting longer cannot help: somebody needs a lock that a delayed thread has. The kernel
 * lists the threads, as one that has yet to get a CPU has not told us of itself. */
static bool all_others_wait(const Steering *steering)
{
    g_autoptr(GPtrArray) processes = tree_in_order(steering->tree);
    EACH_POINTER (const Process, process, processes) {
        g_autoptr(GArray) tids = proc_numbers("%d/task", process->pid);
        EACH (const int, tid, tids)
            if (!is_delayed(steering, tree_thread(steering->tree, *tid)) && !waits_or_is_gone(*tid))
                return false;
    }
    return true;
}

/* One pass can miss a thread that wakes another and then sleeps itself. */
static bool others_keep_waiting(Steering *steering)
{
    steering->idle_ticks = all_others_wait(steering) ? steering->idle_ticks + 1 : 0;
    return steering->idle_ticks >= 2;
}

/* A writer has to be in the queue before the reader that is to wait behind it. */
static void close_cycle(Steering *steering)
{
    enum { QUEUEING_US = 20000 };
    for (guint i = steering->delayed->len; i-- > 0;) {
        if (g_array_index(steering->prediction->edges, PredictedEdge,
                          g_array_index(steering->delayed, DelayedThread, i).edge)
                .queued) {
            resume(steering, i);
            g_usleep(QUEUEING_US);
        }
    }
    while (steering->delayed->len > 0)
        resume(steering, 0);
}

static int64_t on_tick(void *state, int64_t now)
{
    Steering *steering = state;
    steering->spent_us += steering->delayed->len ? now - steering->last_tick_us : 0;
    steering->last_tick_us = now;
    if (steering->delayed->len == steering->prediction->edges->len)
        close_cycle(steering);
    else if (steering->delayed->len > 0 &&
             (now >= g_array_index(steering->delayed, DelayedThread, 0).until_us ||
              others_keep_waiting(steering)))
        resume(steering, 0);
    return now + TICK_US;
}

static void on_thread_end(void *state, Thread *thread)
{
    const Steering *steering = state;
    for (guint i = steering->delayed->len; i-- > 0;)
        if (g_array_index(steering->delayed, DelayedThread, i).thread == thread)
            g_array_remove_index(steering->delayed, i);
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

static bool provoke(const Run *first, const Prediction *prediction, int64_t delay_us)
{
    bool happened = false;
    for (Attempt attempt = 0; attempt < ATTEMPTS && !happened && may_go_on(first); attempt++) {
        g_autoptr(GArray) delayed = g_array_new(false, false, sizeof(DelayedThread));
        g_array_set_clear_func(delayed, clear_delayed);
        happened =
            first->run_again(first, &(Steering){prediction, attempt, delay_us, .delayed = delayed},
                             DELAYS_PER_RUN * delay_us);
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
        prediction->settled = provoke(first, prediction, MAX(LEAST_DELAY_US, 2 * first_run_us));
        prediction->provoke_failed = !prediction->settled;
    }
}
