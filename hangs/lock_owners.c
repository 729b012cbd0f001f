/* Finds who holds the lock that a thread waits for: from the lock itself, the probes or a dry run.
 */
#include "base/each.h"
#include "hangs/dry_owners.h"
#include "hangs/peers.h"
#include "runtimes/runtime.h"
#include "tracee/lock_key.h"

typedef struct {
    ThreadSample *thread; /* NULL if it has exited */
    LockMode mode;
    pid_t ended; /* then its id, in the target's namespace */
} Holder;

/* They explain the wait, and are no part of a proof. */
static void find_likely_posters(const ThreadSample *thread)
{
    EACH_POINTER (ThreadSample, other, thread->process->threads)
        if (dry_owners_hold(other, thread->wait.address))
            g_ptr_array_add(thread->conclusion->blockers, other);
}

/* Any thread that can reach the object's memory could end the wait. */
void find_sharers(const FactFinder *finder, ThreadSample *thread)
{
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    const bool is_frozen = thread->process->dumped || g_ascii_toupper(thread->status.state) == 'T';
    const bool is_unmapped =
        thread->process->dumped && wait->shared && wait->address &&
        !target_mapping_at(layout_target(thread->process->layout), wait->address);
    if (wait->is_opaque && !wait->in_futex) {
        doubt(finder, thread, "its holder is unknown, and it may be about to get the lock");
    } else if (wait->word_changed && is_frozen) {
        doubt(finder, thread, "its futex has changed, so a wake-up may be on its way");
    } else if (is_unmapped ||
               (shared && (thread->process->dumped || !peers_memory_is_anonymous(shared)))) {
        doubt(finder, thread, "another process could end it through the shared memory");
    } else if (shared) {
        const Peers peers = peers_find(finder, thread, shared);
        if (peers.doubt)
            doubt(finder, thread, peers.doubt);
    } else {
        add_index(&facts_of(finder, thread)->sharers, thread->process->index);
    }
    if (wait->kind == OBJECT_SEMAPHORE)
        find_likely_posters(thread);
}

static void add_awaited_thread(const FactFinder *finder, ThreadSample *thread, ThreadSample *other,
                               bool holds)
{
    add_index(&facts_of(finder, thread)->awaited, other->index);
    g_ptr_array_add(thread->conclusion->blockers, other);
    thread->conclusion->blockers_hold = holds;
}

static void set_absent_owner(const FactFinder *finder, ThreadSample *thread, pid_t owner)
{
    thread->conclusion->absent_owner = owner;
    thread->conclusion->blockers_hold = facts_of(finder, thread)->owner_is_gone = true;
}

static void find_holders(const ProcessSample *process, Address lock, GArray *holders)
{
    const AddressSpace *space = process->space;
    /* The tag tells the rwlock that was left held from a later one in its place. */
    for (const GList *link = history_ended_threads(space->history); link; link = link->next) {
        const EndedThread *ended = link->data;
        EACH (const Hold, hold, ended->holds)
            if (hold->lock == lock && hold->kind == OBJECT_RWLOCK && !hold->untagged &&
                hold->tag == lock_read_tag(space->target, hold->type, lock))
                g_array_append_vals(holders, &(Holder){NULL, hold->mode, ended->local_tid}, 1);
    }
    EACH_POINTER (ThreadSample, candidate, process->threads) {
        const Thread *thread = tree_thread(process->subject->tree, candidate->tid);
        const DryHold *dry = dry_owners_hold(candidate, lock);
        if (dry)
            g_array_append_vals(holders, &(Holder){candidate, dry->mode, 0}, 1);
        if (dry || !thread || candidate->wait.released == lock)
            continue;
        /* A thread that is awake may only be asking for it, and is no part of a proof anyway. */
        const HoldFilter filter = {lock, candidate->settled ? candidate->wait.address : lock,
                                   candidate->call.state == CALL_BLOCKED ? candidate->call.sp
                                                                         : NULL};
        g_autoptr(GArray) holds = probes_holds(thread->probes, filter);
        EACH (const Hold, hold, holds)
            g_array_append_vals(holders, &(Holder){candidate, hold->mode, 0}, 1);
    }
}

static const GArray *holders_of(const FactFinder *finder, const ThreadSample *thread)
{
    const TreeSample *tree = finder->tree;
    const Address lock = thread->wait.address;
    const gpointer key = key_in(thread->process, address_value(lock));
    GArray *holders = g_hash_table_lookup(finder->holders, key);
    if (holders)
        return holders;
    g_hash_table_insert(finder->holders, key, holders = g_array_new(false, false, sizeof(Holder)));
    const LockKey shared =
        shared_mapping_of(thread) ? lock_key(thread->process->space->target, lock) : (LockKey){0};
    EACH_POINTER (const ProcessSample, process, tree->processes) {
        const Address there = process == thread->process ? lock
                              : shared.inode ? lock_key_address(&shared, process->space->target)
                                             : NULL;
        if (there)
            find_holders(process, there, holders);
    }
    return holders;
}

static ThreadSample *thread_with_id(const FactFinder *finder, const ProcessSample *process,
                                    pid_t id)
{
    ThreadSample *thread = g_hash_table_lookup(finder->by_local_id, key_in(process, (uint64_t)id));
    return thread || id != process->leader_id ? thread
                                              : process_sample_thread(process, process->pid);
}

static ThreadSample *sole_holder(const FactFinder *finder, const ThreadSample *thread)
{
    const GArray *holders = holders_of(finder, thread);
    return holders->len == 1 ? g_array_index(holders, Holder, 0).thread : NULL;
}

static void find_private_owner(const FactFinder *finder, ThreadSample *thread)
{
    const Wait *wait = &thread->wait;
    ThreadSample *owner = thread_with_id(finder, thread->process, wait->owner);
    /* A hold that was inherited at a fork still names the parent's thread. */
    if (!owner && wait->kind != OBJECT_THREAD)
        owner = sole_holder(finder, thread);
    if (owner)
        add_awaited_thread(finder, thread, owner, wait->kind != OBJECT_THREAD);
    else if (thread->process->leader_id_state == LEADER_ID_UNKNOWN && wait->kind != OBJECT_THREAD)
        doubt(finder, thread,
              "after a raw clone, the first thread may own it under its parent's id");
    else
        set_absent_owner(finder, thread, wait->owner);
}

/* A thread that probes saw take the lock, and that bears the id which the lock names. */
static ThreadSample *recorded_owner(const FactFinder *finder, const ThreadSample *thread)
{
    EACH (const Holder, holder, holders_of(finder, thread))
        if (holder->thread && holder->thread->wait.address != thread->wait.address &&
            thread_with_id(finder, holder->thread->process, thread->wait.owner) == holder->thread)
            return holder->thread;
    return NULL;
}

/* The lock gives the owner's id in the owner's pid namespace. It can be looked up only if every
 * process that could have taken the lock is known to be in the waiter's. */
static void find_shared_owner(const FactFinder *finder, ThreadSample *thread, const Mapping *shared)
{
    const pid_t id = thread->wait.owner;
    const bool is_live = !thread->process->dumped;
    ThreadSample *owner = recorded_owner(finder, thread);
    if (owner) {
        add_awaited_thread(finder, thread, owner, true);
        return;
    }
    const Peers peers = is_live ? peers_find(finder, thread, shared) : (Peers){0};
    const bool is_anonymous = peers_memory_is_anonymous(shared);
    owner = thread_with_id(finder, thread->process, id);
    for (guint i = 0; !owner && peers.watched && i < peers.watched->len; i++)
        owner = thread_with_id(
            finder,
            g_ptr_array_index(finder->tree->processes, g_array_index(peers.watched, uint32_t, i)),
            id);
    if (owner)
        add_awaited_thread(finder, thread, owner, true);
    else
        set_absent_owner(finder, thread, id);
    ProcStatus status;
    if (peers.several_pid_namespaces ||
        (!is_anonymous && (!is_live || peers.doubt || !peers_all_are_listed())))
        doubt(finder, thread, "its owner may be in another process or pid namespace");
    else if (!owner && (!is_live || !is_anonymous || peers.doubt ||
                        (thread->status.local_tid == thread->tid && proc_status(id, &status) &&
                         status.has_memory)))
        doubt(finder, thread, "its owner may be in a process that is not watched");
}

static bool await_queued_writer(const FactFinder *finder, ThreadSample *thread)
{
    EACH_POINTER (ThreadSample, other, thread->process->threads)
        if (other->wait.kind == OBJECT_RWLOCK && other->wait.address == thread->wait.address &&
            other->wait.mode == MODE_WRITE && !other->wait.timed &&
            thread->conclusion->blockers->len == 0)
            add_awaited_thread(finder, thread, other, false);
    return thread->conclusion->blockers->len > 0;
}

/* Holders are believed only if the object has room for them all. */
static bool await_holders(const FactFinder *finder, ThreadSample *thread)
{
    const GArray *holders = holders_of(finder, thread);
    const Wait *wait = &thread->wait;
    if (holders->len == 0)
        return false;
    const Holder *first = &g_array_index(holders, Holder, 0);
    if (first->mode == MODE_READ
            ? wait->mode == MODE_READ || (wait->readers && holders->len > wait->readers)
            : holders->len > 1)
        return false;
    EACH (const Holder, holder, holders) {
        if (holder->thread)
            add_awaited_thread(finder, thread, holder->thread, true);
        else
            set_absent_owner(finder, thread, holder->ended);
    }
    return true;
}

void find_lock_owners(const FactFinder *finder, ThreadSample *thread)
{
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    ThreadFacts *facts = facts_of(finder, thread);
    facts->handed_off = history_is_handed_off(thread->process->space->history, wait->address);
    if (!facts->handed_off && wait->owner && shared)
        find_shared_owner(finder, thread, shared);
    else if (!facts->handed_off && wait->owner)
        find_private_owner(finder, thread);
    else if (facts->handed_off || !(wait->behind_writer ? await_queued_writer(finder, thread)
                                                        : await_holders(finder, thread)))
        find_sharers(finder, thread);
    else if (shared && !thread->process->dumped)
        peers_find(finder, thread, shared);
}
