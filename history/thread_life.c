/* How a thread's history starts and ends, and how other threads join and name it. */
#include "history/history_state.h"
#include "runtimes/futex.h"

#include <string.h>

enum { ENDED_THREADS_KEPT = 64, MOST_EXPECTED = 1 << 16 };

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

ThreadHistory *history_start_thread(History *history, ThreadHistory *creator)
{
    ThreadHistory *thread = g_rc_box_new0(ThreadHistory);
    thread->identity = identity_new(0, 0);
    thread->identity->ordinal = history->threads_started++;
    thread->holds = hold_stack_new();
    if (creator) {
        history_catch_up(creator);
        memcpy(thread->identity->name, creator->identity->name, sizeof thread->identity->name);
    }
    for (ClockUse use = 0; use < (history->settings.with_data_clocks ? CLOCK_USES : FOR_DATA);
         use++)
        thread->timelines[use] =
            timeline_new(thread->identity, creator ? creator->timelines[use] : NULL);
    return thread;
}

static void pass_on_start_gates(ThreadHistory *creator, ThreadHistory *child, const Event *event)
{
    Acquisition gates[START_GATES];
    size_t count = 0;
    for (const Hold *hold = event->gates.held; hold < event->gates.held + event->gates.count;
         hold++)
        if (count < START_GATES && !history_is_handed_off(creator->space, hold->lock))
            gates[count++] = (Acquisition){
                {.address = hold->lock}, hold->mode, .across_create = hold->across_create};
    start_gates_create(&creator->start_gates, &child->start_gates, gates, count);
}

ThreadHistory *history_spawn(ThreadHistory *creator, const Event *event)
{
    ThreadHistory *child = history_start_thread(creator->space->history, creator);
    if (event->type == EVENT_FORK) {
        identity_continue(child->identity, creator->identity);
        child->forked_locks = history_fork_locks(creator->space, event->sequence);
    } else {
        child->identity->created = event->stack;
        pass_on_start_gates(creator, child, event);
    }
    return child;
}

void expected_thread_free(void *expected)
{
    g_clear_pointer(&((ExpectedThread *)expected)->joiner, thread_history_unref);
    g_free(expected);
}

void history_record_thread(ThreadHistory *thread, SpaceHistory *space, Address handle, uint32_t id)
{
    thread->space = space;
    thread->libc_tid = id;
    g_hash_table_add(space->living, thread);
    g_hash_table_insert(space->joinable, (gpointer)handle, g_rc_box_acquire(thread));
    const ExpectedThread *expected = g_hash_table_lookup(space->expected, handle);
    if (!expected)
        return;
    ThreadHistory *joiner = expected->id == id ? expected->joiner : NULL;
    if (joiner && joiner->joining.handle == handle && !joiner->joining.other)
        joiner->joining.other = g_rc_box_acquire(thread);
    if (expected->id == id && *expected->name)
        memcpy(thread->identity->name, expected->name, sizeof thread->identity->name);
    g_hash_table_remove(space->expected, handle);
}

/* Gives the thread that an event speaks of. If that has yet to start, it gives NULL, and a place
 * to leave word for it. */
static ThreadHistory *find_other(SpaceHistory *space, const Event *event, ExpectedThread **expected)
{
    const uint32_t id = event->other.id;
    ThreadHistory *other = g_hash_table_lookup(space->joinable, event->other.handle);
    *expected = NULL;
    if (!id || id == JOINED_THREAD_ID || (other && (other->libc_tid == id || !other->libc_tid)))
        return other;
    *expected = g_hash_table_lookup(space->expected, event->other.handle);
    if (*expected && (*expected)->id == id)
        return NULL;
    if (g_hash_table_size(space->expected) >= MOST_EXPECTED)
        g_hash_table_remove_all(space->expected);
    *expected = g_memdup2(&(ExpectedThread){.id = id}, sizeof **expected);
    g_hash_table_insert(space->expected, (gpointer)event->other.handle, *expected);
    return NULL;
}

void history_name_other(const ThreadHistory *thread, const Event *event)
{
    ExpectedThread *expected;
    const ThreadHistory *other = find_other(thread->space, event, &expected);
    if (other || expected)
        g_strlcpy(other ? other->identity->name : expected->name, event->other.name,
                  THREAD_NAME_SIZE);
}

void history_begin_join(ThreadHistory *thread, const Event *event)
{
    ExpectedThread *expected;
    ThreadHistory *other = find_other(thread->space, event, &expected);
    history_end_join(thread, false);
    thread->joining =
        (typeof(thread->joining)){other ? g_rc_box_acquire(other) : NULL, event->other.handle,
                                  event->other.id, event->other.is_timed};
    if (expected) {
        g_clear_pointer(&expected->joiner, thread_history_unref);
        expected->joiner = g_rc_box_acquire(thread);
    }
}

void history_end_join(ThreadHistory *thread, bool has_joined)
{
    ThreadHistory *other = g_steal_pointer(&thread->joining.other);
    thread->joining.handle = NULL;
    if (has_joined && other && other != thread) {
        history_catch_up(other);
        for (ClockUse use = 0; use < CLOCK_USES && thread->timelines[use]; use++)
            timeline_join(thread->timelines[use], other->timelines[use]);
    }
    g_clear_pointer(&other, thread_history_unref);
}

void history_catch_up(ThreadHistory *thread)
{
    if (G_UNLIKELY(thread->start_gates.asked_for))
        start_gates_catch_up(&thread->start_gates, thread->timelines[FOR_ORDERS]);
    if (G_UNLIKELY(thread->joining.handle) && !thread->joining.is_timed)
        history_end_join(thread, true);
}

void history_settle_timed_join(ThreadHistory *thread)
{
    if (!thread->joining.handle || !thread->space)
        return;
    Target *target = layout_target(thread->space->layout);
    const Address handle = thread->joining.handle;
    const bool is_there = control_block_at(target, handle) != LIBC_NONE;
    const uint32_t id = is_there ? (uint32_t)thread_id_at(target, handle) : JOINED_THREAD_ID;
    history_end_join(thread, join_has_succeeded(thread->joining.id, id));
}

static void remember_end(const ThreadHistory *thread, GArray *left_holds)
{
    GQueue *all = &thread->space->ended;
    EndedThread *ended = g_new(EndedThread, 1);
    *ended = (EndedThread){thread->identity->tid, (pid_t)thread->libc_tid, .holds = left_holds};
    memcpy(ended->name, thread->identity->name, sizeof ended->name);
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

void history_end_thread(ThreadHistory *thread, GArray *left_holds)
{
    history_catch_up(thread);
    history_end_join(thread, false);
    if (left_holds && thread->space)
        remember_end(thread, left_holds);
    else if (left_holds)
        g_array_unref(left_holds);
    if (thread->space)
        g_hash_table_remove(g_steal_pointer(&thread->space)->living, thread);
    for (ClockUse use = 0; use < CLOCK_USES && thread->timelines[use]; use++)
        timeline_end(thread->timelines[use]);
    start_gates_clear(&thread->start_gates);
    g_clear_pointer(&thread->holds, hold_stack_free);
    g_clear_pointer(&thread->shared_holds, g_hash_table_unref);
    g_clear_pointer(&thread->forked_locks, lock_namespace_release);
    thread_history_unref(thread);
}
