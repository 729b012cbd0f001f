/* The history of one thread, and what each event does to it. */
#include "base/each.h"
#include "history/history_state.h"
#include "tracee/lock_key.h"

#include <string.h>
#include <time.h>

enum { ENDED_THREADS_KEPT = 64, MISUSES_KEPT = 1 << 16 };

static void clear_thread(void *data)
{
    ThreadHistory *thread = data;
    for (ClockUse use = 0; use < CLOCK_USES; use++)
        g_clear_pointer(&thread->timelines[use], timeline_free);
    g_clear_pointer(&thread->joining.other, thread_history_unref);
    identity_unref(thread->identity);
}

void thread_history_unref(void *thread)
{
    g_rc_box_release_full(thread, clear_thread);
}

ThreadHistory *history_start_thread(History *history, pid_t pid, pid_t tid, ThreadHistory *creator)
{
    ThreadHistory *thread = g_rc_box_new0(ThreadHistory);
    thread->identity = identity_new(pid, tid);
    thread->identity->ordinal = history->threads_started++;
    thread->holds = hold_stack_new();
    if (creator) {
        history_catch_up(creator);
        thread->identity->created = creator->next_child_stack;
        creator->next_child_stack = NO_STACK;
    }
    for (ClockUse use = 0; use < (history->settings.with_data_clocks ? CLOCK_USES : FOR_DATA);
         use++)
        thread->timelines[use] =
            timeline_new(thread->identity, creator ? creator->timelines[use] : NULL);
    return thread;
}

void history_pass_on_start_gates(ThreadHistory *creator, ThreadHistory *child, const GArray *held)
{
    Acquisition gates[START_GATES];
    size_t count = 0;
    EACH (const Hold, hold, held)
        if (count < START_GATES && !history_is_handed_off(creator->space, hold->lock))
            gates[count++] = (Acquisition){
                {.address = hold->lock}, hold->mode, .across_create = hold->across_create};
    start_gates_create(&creator->start_gates, &child->start_gates, gates, count);
}

void history_record_thread(ThreadHistory *thread, SpaceHistory *space, Address handle)
{
    thread->space = space;
    g_hash_table_add(space->living, thread);
    g_hash_table_insert(space->joinable, (gpointer)handle, g_rc_box_acquire(thread));
}

/* No code of ours runs when a join returns, so a timed one is judged by the clock. */
static bool ended_in_time(const ThreadHistory *joiner)
{
    enum { REAPING_DELAY_US = 1000 };
    const ThreadHistory *other = joiner->joining.other;
    ProcStatus status;
    if (!other->ended_us && proc_status(other->identity->tid, &status) && status.has_memory)
        return false;
    const int64_t now = g_get_monotonic_time();
    const int64_t shift = joiner->joining.clock == CLOCK_REALTIME ? g_get_real_time() - now : 0;
    return (other->ended_us ? other->ended_us : now) + shift - REAPING_DELAY_US <=
           joiner->joining.deadline_us;
}

void history_catch_up(ThreadHistory *thread)
{
    if (G_UNLIKELY(thread->start_gates.asked_for))
        start_gates_catch_up(&thread->start_gates, thread->timelines[FOR_ORDERS]);
    if (G_LIKELY(!thread->joining.other))
        return;
    const bool joined = !thread->joining.deadline_us || ended_in_time(thread);
    ThreadHistory *other = g_steal_pointer(&thread->joining.other);
    if (joined && other != thread) {
        history_catch_up(other);
        for (ClockUse use = 0; use < CLOCK_USES && thread->timelines[use]; use++)
            timeline_join(thread->timelines[use], other->timelines[use]);
    }
    thread_history_unref(other);
}

static void remember_end(const ThreadHistory *thread, const EndedThread *last)
{
    GQueue *all = &thread->space->ended;
    EndedThread *ended = g_memdup2(last, sizeof *last);
    memcpy(ended->barriers, thread->barriers, sizeof ended->barriers);
    g_queue_push_tail(all, ended);
    if (all->length <= ENDED_THREADS_KEPT)
        return;
    GList *dropped = all->head;
    while (dropped->next && ((const EndedThread *)dropped->data)->holds->len > 0)
        dropped = dropped->next;
    dropped = dropped->next ? dropped : all->head;
    g_array_unref(((EndedThread *)dropped->data)->holds);
    g_free(dropped->data);
    g_queue_delete_link(all, dropped);
}

void history_end_thread(ThreadHistory *thread, const EndedThread *last)
{
    history_catch_up(thread);
    if (last && *last->name)
        g_strlcpy(thread->identity->name, last->name, sizeof thread->identity->name);
    if (last && thread->space)
        remember_end(thread, last);
    else if (last)
        g_array_unref(last->holds);
    if (thread->space)
        g_hash_table_remove(g_steal_pointer(&thread->space)->living, thread);
    thread->ended_us = g_get_monotonic_time();
    for (ClockUse use = 0; use < CLOCK_USES && thread->timelines[use]; use++)
        timeline_end(thread->timelines[use]);
    start_gates_clear(&thread->start_gates);
    g_clear_pointer(&thread->holds, hold_stack_free);
    thread_history_unref(thread);
}

/* Fills in place: copying a record that has just been written field by field stalls the CPU. */
static inline void identify(LockId *id, SpaceHistory *space, const Event *event)
{
    const Hold *lock = &event->object;
    if (lock->untagged)
        *id = history_untagged_id(space, lock);
    else
        *id = (LockId){space->locks, lock->lock,
                       lock->tag,    MIN(lock->tag >> TAG_BIRTH_SHIFT, event->sequence),
                       lock->kind,   lock->writer_first};
}

static void read_acquisition(Acquisition *acquisition, SpaceHistory *space, const Event *event)
{
    identify(&acquisition->lock, space, event);
    acquisition->mode = event->object.mode;
    acquisition->tried = event->object.tried;
    acquisition->site = event->object.site;
    acquisition->across_create = event->object.across_create;
}

static News on_request(ThreadHistory *thread, const Event *event)
{
    const History *history = thread->space->history;
    Timeline *timeline = thread->timelines[FOR_ORDERS];
    read_acquisition(&thread->request, thread->space, event);
    start_gates_note_order(&thread->start_gates, thread->holds, event->depth, timeline);
    if (!history->found)
        return NEWS_FRESH;
    return order_request(history->order, thread->holds, event->depth, &thread->request,
                         event->stack, timeline_now(timeline), event->sequence);
}

bool history_prefetch(const ThreadHistory *thread, size_t depth, Address lock, LockMode mode)
{
    return thread->space && order_prefetch(thread->space->locks, depth, lock, mode);
}

static void on_retire(SpaceHistory *space, const Event *event)
{
    const Address lock = event->object.lock;
    /* A static once-control that is at 0 again is the same one, after an exception. */
    if (event->object.kind == OBJECT_ONCE && layout_locate(space->layout, lock).module)
        return;
    order_retire(space->locks, lock, event->sequence);
    if (g_hash_table_size(space->misuses) > 0)
        g_hash_table_remove(space->misuses, lock);
    if (event->object.untagged && g_hash_table_size(space->history->shared_files) > 0 &&
        !lock_key(layout_target(space->layout), lock).owner) {
        const LockId id = history_untagged_id(space, &(Hold){lock, .shared = true});
        order_retire(id.space, id.address, UINT64_MAX);
    }
}

static void on_misuse(const ThreadHistory *thread, const Event *event)
{
    SpaceHistory *space = thread->space;
    const Address lock = event->object.lock;
    const MisuseRecord misuse = {event->misuse, event->object, event->stack, thread->identity->tid,
                                 event->misuse == MISUSE_FOREIGN_UNLOCK ||
                                     history_is_handed_off(space, lock)};
    if (g_hash_table_size(space->misuses) >= MISUSES_KEPT)
        g_hash_table_remove_all(space->misuses);
    g_hash_table_insert(space->misuses, (gpointer)lock, g_memdup2(&misuse, sizeof misuse));
    if (!misuse.is_handed_off)
        return;
    LockId id;
    identify(&id, space, event);
    order_disown(&id, event->sequence);
    GHashTableIter each;
    g_hash_table_iter_init(&each, space->living);
    for (gpointer other; g_hash_table_iter_next(&each, &other, NULL);)
        start_gates_disown(&((ThreadHistory *)other)->start_gates, lock);
}

static void on_barrier(ThreadHistory *thread, const Event *event)
{
    const Address address = event->object.lock;
    const LockId id = history_untagged_id(thread->space, &event->object);
    const NamespaceOrigin *origin = lock_namespace_label(id.space);
    Barrier **rounds = g_hash_table_lookup(origin->barriers, id.address);
    if (!rounds) {
        rounds = g_new(Barrier *, CLOCK_USES);
        g_hash_table_insert(origin->barriers, (gpointer)id.address, rounds);
        for (ClockUse use = 0; use < CLOCK_USES; use++)
            rounds[use] = barrier_new(address);
    }
    for (ClockUse use = 0; use < CLOCK_USES && thread->timelines[use]; use++)
        barrier_arrive(rounds[use], thread->timelines[use], event->barrier_capacity);
    size_t older = 0;
    while (older < BARRIERS_REMEMBERED - 1 && thread->barriers[older] != address)
        older++;
    memmove(thread->barriers + 1, thread->barriers, older * sizeof(Address));
    thread->barriers[0] = address;
}

static void on_join(ThreadHistory *thread, const Event *event)
{
    ThreadHistory *other = g_hash_table_lookup(thread->space->joinable, event->join.thread_handle);
    thread->joining.other = other ? g_rc_box_acquire(other) : NULL;
    thread->joining.clock = event->join.clock;
    thread->joining.deadline_us = event->join.deadline_us;
}

News history_apply(ThreadHistory *thread, const Event *event)
{
    Acquisition acquisition;
    switch (event->type) {
    case EVENT_HOLD:
        read_acquisition(&acquisition, thread->space, event);
        hold_stack_set(thread->holds, event->depth, &acquisition);
        break;
    case EVENT_REQUEST:
        return on_request(thread, event);
    case EVENT_RETIRE:
        on_retire(thread->space, event);
        break;
    case EVENT_MISUSE:
        on_misuse(thread, event);
        break;
    case EVENT_BARRIER:
        on_barrier(thread, event);
        break;
    case EVENT_UNSEEN_HOLD:
        timeline_disregard_past(thread->timelines[FOR_ORDERS]);
        break;
    case EVENT_START_GATE:
        start_gates_ask(&thread->start_gates, event->object.lock, event->object.mode);
        break;
    case EVENT_CREATE:
        thread->next_child_stack = event->stack;
        break;
    case EVENT_JOIN:
        on_join(thread, event);
        break;
    default:
        break;
    }
    return NEWS_FRESH;
}
