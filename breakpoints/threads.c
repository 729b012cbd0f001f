/* One thread's probes: reading what it holds, and ending them. */
#include "base/each.h"
#include "breakpoints/channel/answers.h"
#include "breakpoints/probes_state.h"
#include "breakpoints/recorder/in_supervisor.h"

/* Such a declared lock is still only asked for, or is a wrapper of the one above it. */
static bool has_inner_hold(const HoldEntry *entries, size_t count, size_t index)
{
    return index + 1 < count && op_is_declared(entries[index].op) &&
           entries[index].inner_site == entries[index + 1].site;
}

static void list_holds(ThreadProbes *thread, const HoldEntry *entries, size_t count,
                       HoldFilter filter, GArray *holds)
{
    g_autoptr(GHashTable) listed = NULL;
    for (size_t i = 0; i < count; i++) {
        const HoldEntry entry = entries[i];
        if ((filter.only && unmarked_lock(entry.lock) != filter.only) ||
            has_inner_hold(entries, count, i) ||
            !supervisor_run_still_held(thread, &entry, filter.sp))
            continue;
        const Hold hold = reader_hold(thread, &entry);
        listed = listed ? listed : g_hash_table_new(NULL, NULL);
        g_array_append_vals(holds, &hold, g_hash_table_add(listed, (gpointer)entry.lock));
    }
}

bool probes_thread_has_ended(const ThreadProbes *thread)
{
    const Channel *channel = thread->channel;
    return thread->state->life == thread->life &&
           target_read_u32(channel_target(channel),
                           address_add(thread->control_block, channel->settings.tid_offset)) !=
               thread->tid;
}

/* A successor with the same pthread_t races us for the record. */
void probes_end_thread(ThreadProbes *thread, GArray *left)
{
    ThreadState *state = thread->state;
    const HoldFilter filter = {.sp = address_of(UINT64_MAX)};
    const bool is_ours =
        !channel_process(thread->channel)->released && !thread->is_unread &&
        __sync_bool_compare_and_swap(&state->life, thread->life, thread->life + LIFE_BEING_FREED);
    size_t count = 0;
    const HoldEntry *entries = is_ours ? channel_holds(thread, &count) : NULL;
    if (left)
        list_holds(thread, entries, count, filter, left);
    if (left && thread->left_holds)
        list_holds(thread, (const HoldEntry *)(void *)thread->left_holds->data,
                   thread->left_holds->len, filter, left);
    probes_reply(thread, false);
    thread->owner = NULL;
    if (!is_ours)
        return;
    __sync_bool_compare_and_swap(&state->handle, address_value(thread->handle), 0);
    channel_free_buffers(thread);
    __atomic_store_n(&state->life, thread->life + LIFE_FREE, __ATOMIC_RELEASE);
}

/* The top entry of a waiting thread is its request, unless the lock can say who owns it. */
static bool is_only_request(const HoldEntry *top, Address awaited)
{
    const LockType *type = lock_type_at(op_type_number(top->op));
    return awaited && unmarked_lock(top->lock) == awaited &&
           !(type->kind == OBJECT_MUTEX && type->owner[1].mask);
}

GArray *probes_holds(ThreadProbes *thread, HoldFilter filter)
{
    GArray *holds = g_array_new(false, false, sizeof(Hold));
    size_t count;
    const HoldEntry *entries = channel_holds(thread, &count);
    if (count > 0 && is_only_request(&entries[count - 1], filter.awaited))
        count -= count > 1 && has_inner_hold(entries, count, count - 2) ? 2 : 1;
    list_holds(thread, entries, count, filter, holds);
    return holds;
}

bool probes_latest_request(ThreadProbes *thread, Hold *request, bool *is_held)
{
    size_t count;
    const HoldEntry *entries = channel_holds(thread, &count);
    if (count == 0)
        return false;
    const HoldEntry top = entries[count - 1];
    *request = reader_hold(thread, &top);
    if (is_held)
        *is_held = !request->type->bare && supervisor_run_still_held(thread, &top, NULL);
    return true;
}

/* A new request on a quick path writes its entry afresh. Should the thread be doing that now, the
 * exchange fails rather than spoil it. */
void probes_mark_call(ThreadProbes *thread)
{
    size_t count;
    HoldEntry *entries = channel_holds(thread, &count);
    if (count > 0) {
        const Op op = entries[count - 1].op;
        __sync_bool_compare_and_swap(&entries[count - 1].op, op, op | OP_MARKED);
    }
    if (thread)
        thread->marked_at = thread->state->slow_calls;
}

bool probes_is_in_marked_call(const ThreadProbes *thread)
{
    size_t count;
    const HoldEntry *entries = channel_holds(thread, &count);
    return thread && thread->marked_at == thread->state->slow_calls &&
           (count == 0 || entries[count - 1].op & OP_MARKED);
}

static HoldEntry *latest_bare(const ThreadProbes *thread)
{
    size_t count;
    HoldEntry *entries = channel_holds(thread, &count);
    count -= count > 1 && has_inner_hold(entries, count, count - 2);
    return count > 0 && entries[count - 1].lock &&
                   lock_type_at(op_type_number(entries[count - 1].op))->bare
               ? &entries[count - 1]
               : NULL;
}

bool probes_opaque_call(ThreadProbes *thread, OpaqueCall *call)
{
    HoldEntry *hold = latest_bare(thread);
    if (!hold)
        return false;
    const Op op = hold->op;
    const int64_t now = g_get_monotonic_time();
    if (!(op & OP_TIMED)) {
        __sync_bool_compare_and_swap(&hold->op, op, op | OP_TIMED);
        thread->timed_us = now;
    }
    *call = (OpaqueCall){reader_hold(thread, (const HoldEntry[]){*hold}), now - thread->timed_us,
                         op & OP_RETURNED};
    return true;
}

void probes_note_opaque_return(ThreadProbes *thread)
{
    HoldEntry *hold = latest_bare(thread);
    const Op op = hold ? hold->op : 0;
    if (op & OP_TIMED)
        __sync_bool_compare_and_swap(&hold->op, op, op | OP_RETURNED);
}

void probes_reply(ThreadProbes *thread, bool yes)
{
    if (thread && thread->kept_waiting)
        answers_reply_late(thread, yes);
}
