/* What probes add to a look at a hang: who holds locks that do not name their owner. */
#include "history/history.h"

#include "base/each.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "libc_layout.h"

/* The top entry of a waiting thread is its request, unless the lock names it as the owner. */
static const HoldEntry *entries_held(const Thread *thread, Address awaited, size_t *count)
{
    *count = 0;
    if (!thread || !thread->track)
        return NULL;
    const HoldEntry *holds = track_holds(thread->track, count);
    const HoldEntry *top = &holds[(ptrdiff_t)*count - 1];
    if (*count > 0 && awaited && top->lock == awaited &&
        !(op_kind(top->op) == OBJECT_MUTEX && thread->track->channel->roots.libc == LIBC_GLIBC))
        --*count;
    return holds;
}

GArray *history_holds(const Thread *thread, Address awaited, Address sp)
{
    GArray *known = g_array_new(false, false, sizeof(KnownHold));
    g_autoptr(GHashTable) listed = NULL;
    size_t count;
    const HoldEntry *holds = entries_held(thread, awaited, &count);
    for (size_t i = 0; i < count; i++) {
        const HoldEntry hold = holds[i];
        listed = listed ? listed : g_hash_table_new(NULL, NULL);
        if (!supervisor_run_still_held(thread->track, &hold, sp) ||
            !g_hash_table_add(listed, (gpointer)hold.lock))
            continue;
        const KnownHold entry = {hold.lock, op_kind(hold.op), op_mode(hold.op),
                                 reader_stack(thread->track, hold.site), hold.tag};
        g_array_append_val(known, entry);
    }
    return known;
}

Address history_latest_lock(const Thread *thread, ObjectKind *kind)
{
    size_t count;
    const HoldEntry *holds = entries_held(thread, NULL, &count);
    *kind = count ? op_kind(holds[count - 1].op) : OBJECT_NONE;
    return count ? holds[count - 1].lock : NULL;
}

/* The tag tells the rwlock that was left held from a later one in its place. */
static void find_departed_holders(const AddressSpace *memory, Address lock, GArray *holders)
{
    for (const GList *link = memory->history->ended.head; link; link = link->next) {
        const EndedThread *ended = link->data;
        EACH (const KnownHold, hold, ended->holds)
            if (hold->lock == lock && hold->kind == OBJECT_RWLOCK &&
                hold->tag == target_read_u64(memory->target, address_add(lock, RWLOCK_SPARE)))
                g_array_append_vals(holders, &(Holder){NULL, hold->mode, ended->local_tid}, 1);
    }
}

void history_find_holders(const ProcessSample *sample, Address lock, GArray *holders)
{
    const Process *process = sample->owner;
    if (!process->memory->probes)
        return;
    find_departed_holders(process->memory, lock, holders);
    EACH_POINTER (ThreadSample, candidate, sample->threads) {
        const Thread *thread = thread_find(process->session, candidate->tid);
        const bool asleep = candidate->call.state == CALL_BLOCKED;
        size_t count;
        const HoldEntry *holds = entries_held(thread, candidate->wait.address, &count);
        /* A thread that is awake may only be asking for it, and is no part of a proof either way.
         */
        if (count > 0 && holds[count - 1].lock == lock && !candidate->settled)
            count--;
        for (size_t i = 0; i < count && candidate->wait.released != lock; i++) {
            const HoldEntry hold = holds[i];
            if (hold.lock != lock || !supervisor_run_still_held(thread->track, &hold,
                                                                asleep ? candidate->call.sp : NULL))
                continue;
            const Holder holder = {candidate, op_mode(hold.op), 0};
            g_array_append_val(holders, holder);
            break;
        }
    }
}

const EndedThread *history_departed(const AddressSpace *memory, pid_t local_tid)
{
    for (const GList *link = memory->history ? memory->history->ended.tail : NULL; link;
         link = link->prev)
        if (((const EndedThread *)link->data)->local_tid == local_tid)
            return link->data;
    return NULL;
}

const MisuseRecord *history_misuse(const AddressSpace *memory, Address lock)
{
    const MisuseRecord *misused =
        memory->history ? g_hash_table_lookup(memory->history->misuses, lock) : NULL;
    if (!misused || !misused->tag)
        return misused;
    const bool same_lock =
        target_read_u64(memory->target, address_add(lock, MUTEX_SPARE)) == misused->tag ||
        target_read_u64(memory->target, address_add(lock, RWLOCK_SPARE)) == misused->tag;
    /* Destroying a held lock matters to whatever is built in its place. */
    return same_lock || misused->kind == MISUSE_HELD_DESTROY ? misused : NULL;
}

bool history_is_handed_off(const ProcessSample *sample, Address lock)
{
    const MisuseRecord *misused = history_misuse(((const Process *)sample->owner)->memory, lock);
    return misused && misused->is_handed_off;
}
