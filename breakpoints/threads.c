/* One thread's probes: making and ending them, and reading what it holds. */
#include "base/each.h"
#include "breakpoints/probes_state.h"
#include "breakpoints/recorder/in_supervisor.h"

#include <string.h>

ThreadProbes *probes_add_thread(Probes *probes, const NewThread *thread, Thread *owner)
{
    Channel *channel = probes->channel;
    channel->injector.stop = thread->stop;
    channel_process(channel)->threaded |= channel->tracks->len > 0 || probes->attached;
    ThreadProbes *track =
        track_new(channel, address_value(thread->handle), thread->local_tid, owner);
    if (track && thread->forker) {
        track_inherit(track, thread->forker);
        if (probes->map.libc == LIBC_GLIBC)
            track_state(track)->inherited_tid =
                (uint32_t)thread_id_at(probes_target(probes), thread->handle);
    }
    channel->injector.stop = NULL;
    if (track)
        memcpy(track_state(track)->start_gates, thread->start_gates, sizeof thread->start_gates);
    else
        channel_blind(channel,
                      "there is no room to record all its threads, so lock orders may be missed");
    return track;
}

GArray *probes_note_spawn(ThreadProbes *creator, bool is_thread)
{
    GArray *gates = g_array_new(false, false, sizeof(Hold));
    size_t count;
    reader_drain(creator->channel->arena);
    HoldEntry *entries = track_holds(creator, &count);
    for (HoldEntry *entry = entries; is_thread && entry < entries + count; entry++) {
        const Hold hold = reader_hold(creator, entry);
        const bool is_gate = gates->len < START_GATES && hold.kind != OBJECT_ONCE &&
                             hold.kind != OBJECT_STATIC_GUARD &&
                             supervisor_run_still_held(creator, entry, NULL);
        g_array_append_vals(gates, &hold, is_gate);
        entry->op =
            (entry->op & ~(Op)(OP_REPORTED | OP_ACROSS_CREATE)) | (is_gate ? OP_ACROSS_CREATE : 0);
    }
    track_start_epoch(creator);
    return gates;
}

void probes_flush_thread(const ThreadProbes *thread)
{
    reader_drain(thread->channel->arena);
}

void probes_end_thread(ThreadProbes *thread)
{
    track_free(thread);
}

pid_t probes_thread_id(const ThreadProbes *thread)
{
    return (pid_t)track_state(thread)->tid;
}

Address probes_thread_handle(const ThreadProbes *thread)
{
    return address_of(thread->thread_pointer);
}

/* The top entry of a waiting thread is its request, unless the lock can say who owns it. */
static bool is_only_request(const HoldEntry *top, Address awaited)
{
    const LockType *type = lock_type_at(op_type_number(top->op));
    return awaited && top->lock == awaited && !(type->kind == OBJECT_MUTEX && type->owner[1].mask);
}

GArray *probes_holds(ThreadProbes *thread, HoldFilter filter)
{
    GArray *holds = g_array_new(false, false, sizeof(Hold));
    g_autoptr(GHashTable) listed = NULL;
    size_t count = 0;
    const HoldEntry *entries = thread ? track_holds(thread, &count) : NULL;
    count -= count > 0 && is_only_request(&entries[count - 1], filter.awaited);
    for (size_t i = 0; i < count; i++) {
        const HoldEntry entry = entries[i];
        if ((filter.only && entry.lock != filter.only) ||
            !supervisor_run_still_held(thread, &entry, filter.sp))
            continue;
        const Hold hold = reader_hold(thread, &entry);
        listed = listed ? listed : g_hash_table_new(NULL, NULL);
        g_array_append_vals(holds, &hold, g_hash_table_add(listed, (gpointer)entry.lock));
    }
    return holds;
}

bool probes_latest_request(ThreadProbes *thread, Hold *request, bool *is_held)
{
    size_t count = 0;
    const HoldEntry *entries = thread ? track_holds(thread, &count) : NULL;
    if (count == 0)
        return false;
    const HoldEntry top = entries[count - 1];
    *request = reader_hold(thread, &top);
    if (is_held)
        *is_held = supervisor_run_still_held(thread, &top, NULL);
    return true;
}

bool probes_is_waiting(const ThreadProbes *thread)
{
    return thread && thread->kept_waiting;
}

void probes_reply(ThreadProbes *thread, bool yes)
{
    if (probes_is_waiting(thread))
        reader_reply_late(thread, yes);
}
