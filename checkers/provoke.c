#include "checkers/provoke.h"

#include "base/each.h"
#include "checkers/prediction.h"
#include "history/history.h"
#include "supervisor/launch.h"
#include "supervisor/tracer.h"
#include "symbolize/unwind/stacks.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { LEAST_HOLD_US = 2000000, TICK_US = 2000, HOLDS_PER_RUN = 4, MOST_PROVOKED = 10 };

/* Sites and static locks are module offsets, so they survive address randomisation. Heap locks have
 * no such name: the first run picks the same threads, and the second any that line up. */
typedef enum { SAME_THREADS, ANY_THREADS, ATTEMPTS } Attempt;

typedef struct {
    ThreadIdentity
        *identity; /* not its Thread, which a death, an exec or a release frees at any time */
    guint edge;
    LockId wanted;
    GArray *holds; /* of LockId */
    int64_t until_us;
} HeldThread;

struct Steering {
    const Prediction *prediction;
    Attempt attempt;
    int64_t hold_us, spent_us, last_tick_us;
    GArray *parked;
    unsigned quiet_ticks;
};

static void clear_held(void *data)
{
    identity_unref(((HeldThread *)data)->identity);
    g_array_unref(((HeldThread *)data)->holds);
}

/* NULL once it has gone, or something else has let it go on. */
static Thread *held_thread(const Session *session, const HeldThread *parked)
{
    Thread *thread = thread_find(session, parked->identity->tid);
    return thread && thread->history->identity == parked->identity && thread->track &&
                   thread->track->kept_waiting
               ? thread
               : NULL;
}

static void drop_no_longer_held(Steering *steering, const Session *session)
{
    for (guint i = steering->parked->len; i-- > 0;)
        if (!held_thread(session, &g_array_index(steering->parked, HeldThread, i)))
            g_array_remove_index(steering->parked, i);
}

static bool is_lock(const PredictedLock *predicted, AddressSpace *memory, Address address)
{
    const Place place = layout_locate(memory->layout, address);
    return place.module == predicted->place.module &&
           (!place.module || place.offset == predicted->place.offset);
}

static bool fits_edge(const Steering *steering, const PredictedEdge *edge, const Thread *thread,
                      const GArray *holds)
{
    AddressSpace *memory = thread->process->memory;
    const Acquisition *request = &thread->history->request;
    const NamespaceOrigin *origin = lock_namespace_label(request->lock.space);
    if (stack_call_site(request->site) != stack_call_site(edge->request_site) ||
        !is_lock(&edge->requested, origin->memory,
                 address_add(request->lock.address, (int64_t)origin->base)) ||
        (steering->attempt == SAME_THREADS &&
         thread->history->identity->ordinal != edge->identity->ordinal))
        return false;
    EACH (const KnownHold, hold, holds)
        if (stack_call_site(hold->site) == stack_call_site(edge->held_site) &&
            is_lock(&edge->held, memory, hold->lock))
            return true;
    return edge->queued;
}

static bool holds_up(const HeldThread *holder, const HeldThread *waiter)
{
    EACH (const LockId, hold, holder->holds)
        if (hold->space == waiter->wanted.space && hold->address == waiter->wanted.address)
            return true;
    return false;
}

static const HeldThread *held_at(const Steering *steering, guint edge)
{
    EACH (const HeldThread, parked, steering->parked)
        if (parked->edge == edge)
            return parked;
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

static GArray *identify(AddressSpace *memory, const GArray *holds)
{
    GArray *ids = g_array_new(false, false, sizeof(LockId));
    EACH (const KnownHold, hold, holds) {
        const Mapping *mapping = target_mapping_at(memory->target, hold->lock);
        const LockId id = history_lock_id(
            memory, hold->kind | (mapping && mapping->shared ? OP_UNTAGGED | OP_SHARED : 0),
            hold->lock, 0, 0);
        g_array_append_val(ids, id);
    }
    return ids;
}

Reply steering_ask(Steering *steering, Thread *thread)
{
    if (steering->spent_us >= steering->hold_us)
        return REPLY_YES;
    drop_no_longer_held(steering, thread->process->session);
    g_autoptr(GArray) holds = history_holds(thread, NULL, NULL);
    Reply answer = REPLY_YES;
    EACH (const PredictedEdge, edge, steering->prediction->edges) {
        if (!fits_edge(steering, edge, thread, holds))
            continue;
        HeldThread newcomer = {
            identity_ref(thread->history->identity), edge_index, thread->history->request.lock,
            identify(thread->process->memory, holds), g_get_monotonic_time() + steering->hold_us};
        answer = REPLY_NO;
        if (lines_up(steering, &newcomer)) {
            g_array_append_val(steering->parked, newcomer);
            return REPLY_LATER;
        }
        clear_held(&newcomer);
    }
    return answer;
}

static void let_go(Steering *steering, const Session *session, guint index)
{
    Thread *thread = held_thread(session, &g_array_index(steering->parked, HeldThread, index));
    g_array_remove_index(steering->parked, index);
    steering->quiet_ticks = 0;
    if (thread)
        events_answer(thread, false);
}

static bool is_held(const Steering *steering, const Thread *thread)
{
    EACH (const HeldThread, parked, steering->parked)
        if (parked->identity == thread->history->identity)
            return true;
    return false;
}

/* Then waiting longer cannot help: somebody needs a lock that a parked thread has. */
static bool all_others_wait(const Steering *steering, const Session *session)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, session->threads);
    for (gpointer next; g_hash_table_iter_next(&each, NULL, &next);) {
        const ProcCall call =
            is_held(steering, next) ? (ProcCall){0} : proc_call(((const Thread *)next)->tid);
        const bool waits =
            call.state == CALL_BLOCKED &&
            ((call.number == SYS_futex && !call.arguments[3]) || call.number == SYS_wait4);
        if (call.state != CALL_UNREADABLE && !waits)
            return false;
    }
    return true;
}

/* One pass can miss a thread that wakes another and then sleeps itself. */
static bool others_keep_waiting(Steering *steering, const Session *session)
{
    steering->quiet_ticks = all_others_wait(steering, session) ? steering->quiet_ticks + 1 : 0;
    return steering->quiet_ticks >= 2;
}

/* A writer has to be in the queue before the reader that is to wait behind it. */
static void close_cycle(Steering *steering, const Session *session)
{
    enum { QUEUEING_US = 20000 };
    for (guint i = steering->parked->len; i-- > 0;) {
        if (g_array_index(steering->prediction->edges, PredictedEdge,
                          g_array_index(steering->parked, HeldThread, i).edge)
                .queued) {
            let_go(steering, session, i);
            g_usleep(QUEUEING_US);
        }
    }
    while (steering->parked->len > 0)
        let_go(steering, session, 0);
}

int64_t steering_tick(Steering *steering, const Session *session)
{
    const int64_t now = g_get_monotonic_time();
    steering->spent_us += steering->parked->len ? now - steering->last_tick_us : 0;
    steering->last_tick_us = now;
    drop_no_longer_held(steering, session);
    if (steering->parked->len == steering->prediction->edges->len)
        close_cycle(steering, session);
    else if (steering->parked->len > 0 &&
             (now >= g_array_index(steering->parked, HeldThread, 0).until_us ||
              others_keep_waiting(steering, session)))
        let_go(steering, session, 0);
    return now + TICK_US;
}

typedef struct {
    char *const *own_argv;
    off_t input_offset;
    int64_t first_run_us;
} Rerun;

static bool provoke(Session *first, const Prediction *prediction, const Rerun *rerun)
{
    bool happened = false;
    for (Attempt attempt = 0; attempt < ATTEMPTS && !happened && !first->interrupted; attempt++) {
        Steering steering = {prediction, attempt, MAX(LEAST_HOLD_US, 2 * rerun->first_run_us),
                             .parked = g_array_new(false, false, sizeof(HeldThread))};
        g_array_set_clear_func(steering.parked, clear_held);
        Session *session = session_new(first->options, first->report, &steering);
        session->deadline_us = g_get_monotonic_time() + HOLDS_PER_RUN * steering.hold_us;
        lseek(STDIN_FILENO, rerun->input_offset, SEEK_SET);
        launch_run(session, rerun->own_argv, true);
        happened = session->deadlocked;
        first->interrupted = session->interrupted;
        session_free(session);
        g_array_unref(steering.parked);
    }
    return happened;
}

void provoke_run(Session *first, char *const *own_argv)
{
    const int64_t began = g_get_monotonic_time();
    const off_t input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    launch_run(first, own_argv, true);
    const Rerun rerun = {own_argv, input_offset, g_get_monotonic_time() - began};
    int tried = 0;
    EACH_POINTER (Prediction, prediction, predictions_all(first->predictions)) {
        if (prediction->settled || first->failure || first->interrupted)
            continue;
        if (++tried > MOST_PROVOKED) {
            report_remark(first->report, REMARK_BLIND,
                          "--provoke tried only the first %d potential deadlocks", MOST_PROVOKED);
            break;
        }
        prediction->settled = provoke(first, prediction, &rerun);
        prediction->resisted = !prediction->settled;
        first->deadlocked |= prediction->settled;
    }
    first->provoked = true;
}
