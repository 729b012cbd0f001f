#include "hangs/tree_sample.h"

#include "base/each.h"
#include "hangs/peers.h"

#include <signal.h>

typedef struct {
    TreeSample *tree;
    DescriptorTables *descriptors;
    GHashTable *by_pid;
    GHashTable *by_local_id; /* process index and local tid -> ThreadSample */
    GHashTable *holders;     /* process index and address -> GArray of Holder */
} FactFinder;

bool wait_is_for_lock(const Wait *wait)
{
    if (wait->destroys)
        return true;
    switch (wait->kind) {
    case OBJECT_MUTEX:
    case OBJECT_RWLOCK:
    case OBJECT_SPINLOCK:
    case OBJECT_ONCE:
    case OBJECT_STATIC_GUARD:
    case OBJECT_LIBC_LOCK:
    case OBJECT_BARRIER:
    case OBJECT_FILE_LOCK:
        return true;
    default:
        return false;
    }
}

static gpointer key_in(const ProcessSample *process, uint64_t value)
{
    return GSIZE_TO_POINTER((uint64_t)process->index << 47 ^ value);
}

static ThreadFacts *facts_of(const FactFinder *finder, const ThreadSample *thread)
{
    return &g_array_index(finder->tree->facts, ThreadFacts, thread->index);
}

static void add_index(GArray **list, uint32_t index)
{
    if (!*list)
        *list = g_array_new(false, false, sizeof index);
    g_array_append_val(*list, index);
}

/* `reason` may be NULL, if the report needs none. */
static void doubt(const FactFinder *finder, ThreadSample *thread, const char *reason)
{
    facts_of(finder, thread)->ends_unseen = true;
    thread->doubt = thread->doubt ? thread->doubt : reason;
}

/* NULL if the object is in the process's own memory. */
static const Mapping *shared_mapping_of(const ThreadSample *thread)
{
    const Mapping *mapping =
        thread->wait.shared
            ? target_mapping_at(layout_target(thread->process->layout), thread->wait.address)
            : NULL;
    return mapping && mapping->shared ? mapping : NULL;
}

static void link_descriptor(const FactFinder *finder, ThreadSample *thread)
{
    const Peers peers = peers_find(finder->tree, finder->descriptors, thread, NULL);
    facts_of(finder, thread)->sharers = peers.watched;
    if (peers.doubt)
        doubt(finder, thread, peers.doubt);
    for (guint i = 0; peers.watched && i < peers.watched->len; i++) {
        const ProcessSample *process =
            g_ptr_array_index(finder->tree->processes, g_array_index(peers.watched, uint32_t, i));
        EACH_POINTER (ThreadSample, other, process->threads)
            if (other != thread)
                g_ptr_array_add(thread->blockers, other);
    }
    thread->blockers_hold = thread->wait.kind == OBJECT_FILE_LOCK;
}

/* Any thread that can reach the object's memory could end the wait. */
static void link_to_sharers(const FactFinder *finder, ThreadSample *thread)
{
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    const bool is_frozen = thread->process->dumped || g_ascii_toupper(thread->status.state) == 'T';
    const bool is_unmapped =
        thread->process->dumped && wait->shared && wait->address &&
        !target_mapping_at(layout_target(thread->process->layout), wait->address);
    if (wait->word_changed && is_frozen) {
        doubt(finder, thread, "its futex has changed, so a wake-up may be on its way");
    } else if (is_unmapped ||
               (shared && (thread->process->dumped || !peers_memory_is_anonymous(shared)))) {
        doubt(finder, thread, "another process could end it through the shared memory");
    } else if (shared) {
        const Peers peers = peers_find(finder->tree, finder->descriptors, thread, shared);
        facts_of(finder, thread)->sharers = peers.watched;
        if (peers.doubt)
            doubt(finder, thread, peers.doubt);
    } else {
        add_index(&facts_of(finder, thread)->sharers, thread->process->index);
    }
}

static void link_to_thread(const FactFinder *finder, ThreadSample *thread, ThreadSample *other,
                           bool holds)
{
    add_index(&facts_of(finder, thread)->awaited, other->index);
    g_ptr_array_add(thread->blockers, other);
    thread->blockers_hold = holds;
}

static void link_to_absent_owner(const FactFinder *finder, ThreadSample *thread, pid_t owner)
{
    thread->absent_owner = owner;
    thread->blockers_hold = facts_of(finder, thread)->owner_is_gone = true;
}

/* Where another process has the same shared memory; NULL if it does not. */
static Address address_in(const ProcessSample *other, const Mapping *shared, Address address)
{
    const uint64_t offset = address_value(address) - address_value(shared->start) + shared->offset;
    EACH (const Mapping, mapping, target_mappings(layout_target(other->layout))) {
        const Address there = address_add(mapping->start, (int64_t)(offset - mapping->offset));
        if (mapping->shared && mapping->inode == shared->inode &&
            mapping->device == shared->device && there >= mapping->start && there < mapping->end)
            return there;
    }
    return NULL;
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
    const Mapping *mapping = shared_mapping_of(thread);
    EACH_POINTER (const ProcessSample, process, tree->processes) {
        const Address there = process == thread->process ? lock
                              : mapping                  ? address_in(process, mapping, lock)
                                                         : NULL;
        if (there && tree->find_holders)
            tree->find_holders(process, there, holders);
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

static void link_to_private_owner(const FactFinder *finder, ThreadSample *thread)
{
    const Wait *wait = &thread->wait;
    ThreadSample *owner = thread_with_id(finder, thread->process, wait->owner);
    /* A hold that was inherited at a fork still names the parent's thread. */
    if (!owner && wait->kind != OBJECT_THREAD)
        owner = sole_holder(finder, thread);
    if (owner)
        link_to_thread(finder, thread, owner, wait->kind != OBJECT_THREAD);
    else if (thread->process->leader_id_state == LEADER_ID_UNKNOWN && wait->kind != OBJECT_THREAD)
        doubt(finder, thread,
              "after a raw clone, the first thread may own it under its parent's id");
    else
        link_to_absent_owner(finder, thread, wait->owner);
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
static void link_to_shared_owner(const FactFinder *finder, ThreadSample *thread,
                                 const Mapping *shared)
{
    const pid_t id = thread->wait.owner;
    const bool is_live = !thread->process->dumped;
    ThreadSample *owner = recorded_owner(finder, thread);
    if (owner) {
        link_to_thread(finder, thread, owner, true);
        return;
    }
    const Peers peers =
        is_live ? peers_find(finder->tree, finder->descriptors, thread, shared) : (Peers){0};
    const bool is_anonymous = peers_memory_is_anonymous(shared);
    facts_of(finder, thread)->sharers = peers.watched;
    owner = thread_with_id(finder, thread->process, id);
    for (guint i = 0; !owner && peers.watched && i < peers.watched->len; i++)
        owner = thread_with_id(
            finder,
            g_ptr_array_index(finder->tree->processes, g_array_index(peers.watched, uint32_t, i)),
            id);
    if (owner)
        link_to_thread(finder, thread, owner, true);
    else
        link_to_absent_owner(finder, thread, id);
    ProcStatus status;
    if (peers.several_pid_namespaces ||
        (!is_anonymous && (!is_live || peers.doubt || !peers_all_are_listed())))
        doubt(finder, thread, "its owner may be in another process or pid namespace");
    else if (!owner && (!is_live || !is_anonymous || peers.doubt ||
                        (thread->status.local_tid == thread->tid && proc_status(id, &status) &&
                         status.has_memory)))
        doubt(finder, thread, "its owner may be in a process that is not watched");
}

static bool link_to_queued_writers(const FactFinder *finder, ThreadSample *thread)
{
    EACH_POINTER (ThreadSample, other, thread->process->threads)
        if (other->wait.kind == OBJECT_RWLOCK && other->wait.address == thread->wait.address &&
            other->wait.mode == MODE_WRITE && !other->wait.timed && thread->blockers->len == 0)
            link_to_thread(finder, thread, other, false);
    return thread->blockers->len > 0;
}

/* Holders are believed only if the object has room for them all. */
static bool link_to_holders(const FactFinder *finder, ThreadSample *thread)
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
            link_to_thread(finder, thread, holder->thread, true);
        else
            link_to_absent_owner(finder, thread, holder->ended);
    }
    /* These keep no owner, so nothing stops another thread from releasing them. */
    facts_of(finder, thread)->anyone_may_unlock |=
        wait->kind == OBJECT_RWLOCK || wait->kind == OBJECT_SPINLOCK;
    return true;
}

static void link_lock(const FactFinder *finder, ThreadSample *thread)
{
    const TreeSample *tree = finder->tree;
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    ThreadFacts *facts = facts_of(finder, thread);
    facts->handed_off = tree->is_handed_off && tree->is_handed_off(thread->process, wait->address);
    if (!facts->handed_off && wait->owner && shared)
        link_to_shared_owner(finder, thread, shared);
    else if (!facts->handed_off && wait->owner)
        link_to_private_owner(finder, thread);
    else if (facts->handed_off || !(wait->behind_writer ? link_to_queued_writers(finder, thread)
                                                        : link_to_holders(finder, thread)))
        link_to_sharers(finder, thread);
    else if (shared && !thread->process->dumped)
        facts->sharers = peers_find(tree, finder->descriptors, thread, shared).watched;
}

/* Those who still wait there know where the object starts. */
static void link_destroyer(const FactFinder *finder, ThreadSample *thread)
{
    enum { LARGEST_OBJECT = 48 };
    EACH_POINTER (const ThreadSample, other, thread->process->threads)
        if (other->wait.kind == thread->wait.kind && !other->wait.destroys &&
            address_within(address_of(thread->call.arguments[0]), other->wait.address,
                           LARGEST_OBJECT))
            thread->wait.address = other->wait.address;
    link_to_sharers(finder, thread);
}

/* How a shell without job control starts `command &`. */
static bool is_background_job(SignalSet ignored_by_child, SignalSet ignored_by_parent)
{
    const SignalSet keyboard = signal_bit(SIGINT) | signal_bit(SIGQUIT);
    return (ignored_by_child & keyboard) == keyboard && (ignored_by_parent & keyboard) != keyboard;
}

/* A shell asks for any child, but goes on only once its foreground job has ended. */
static GArray *awaited_children(const ThreadSample *thread)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GArray) foreground = g_array_new(false, false, sizeof(pid_t));
    EACH_POINTER (const ThreadSample, parent, thread->process->threads)
        proc_children(parent->tid, pids);
    EACH (const pid_t, pid, pids) {
        ProcStatus status;
        if (!proc_status(*pid, &status) ||
            (thread->wait.child ? status.local_tid == thread->wait.child
                                : !is_background_job(status.ignored, thread->status.ignored)))
            g_array_append_val(foreground, *pid);
    }
    return g_array_ref(foreground->len > 0 || thread->wait.child ? foreground : pids);
}

static void link_children(const FactFinder *finder, ThreadSample *thread)
{
    g_autoptr(GArray) pids = awaited_children(thread);
    GArray **sharers = &facts_of(finder, thread)->sharers;
    bool all_known = pids->len > 0;
    EACH (const pid_t, pid, pids) {
        const ProcessSample *child = g_hash_table_lookup(finder->by_pid, GINT_TO_POINTER(*pid));
        all_known &= child && child->threads->len > 0;
        if (!child)
            continue;
        add_index(sharers, child->index);
        g_ptr_array_extend(thread->blockers, child->threads, NULL, NULL);
    }
    if (!all_known)
        doubt(finder, thread, NULL);
    /* Another thread could start a child that does end. */
    else if (!thread->wait.child && thread->process->threads->len > 1)
        add_index(sharers, thread->process->index);
}

static bool came_from_outside(const FactFinder *finder, const Wait *wait)
{
    GPtrArray *pipes = finder->tree->outside_pipes;
    g_autofree char *name = wait->kind == OBJECT_PIPE ? wait_file_name(wait) : NULL;
    return name && (wait->variety ||
                    (pipes && g_ptr_array_find_with_equal_func(pipes, name, g_str_equal, NULL)));
}

static bool is_asleep(const FactFinder *finder, const ThreadSample *thread)
{
    const char state = thread->status.state;
    if (thread->wait.kind == OBJECT_SPINLOCK)
        return true;
    if (state == 'T' || state == 't')
        return finder->tree->stops_are_snapshots && thread->wait.in_futex;
    /* A quick look's status may date from a moment when the thread was awake. */
    return state == 'S' || !finder->tree->thorough;
}

static SignalSet handled_signals(const ProcessSample *process)
{
    static const int disregarded[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    SignalSet handled = process->caught & ~LIBC_SIGNALS;
    for (size_t i = 0; i < G_N_ELEMENTS(disregarded); i++)
        handled &= ~signal_bit(disregarded[i]);
    return handled;
}

static NextTimer next_timer(const ProcessSample *process)
{
    return timers_next(process->timers, process->posix_timers, process->ignored | LIBC_SIGNALS);
}

/* Without probes, a handler is the only sign of an alarm. */
static bool may_jump_out(const ThreadSample *thread, SignalSet timer_signals)
{
    return !thread->process->probed_from_start && handled_signals(thread->process) &
                                                      ~thread->status.blocked &
                                                      (signal_bit(SIGALRM) | timer_signals);
}

static bool is_on_descriptor(const Wait *wait)
{
    return wait->kind == OBJECT_PIPE || wait->kind == OBJECT_FILE_LOCK;
}

/* Leaves a wait on a descriptor with nobody to end it; see tree_sample_solve(). */
static void link_thread(const FactFinder *finder, ThreadSample *thread, SignalSet timer_signals)
{
    const Wait *wait = &thread->wait;
    *facts_of(finder, thread) = (ThreadFacts){
        .process = thread->process->index,
        .kind = is_asleep(finder, thread) ? wait->kind : OBJECT_NONE,
        .mode = wait->mode,
        .waited_us =
            finder->tree->solved_us - (thread->spun_on ? thread->spun_since_us : thread->since_us),
        .timed = wait->timed,
        .anyone_may_unlock = wait->anyone_may_unlock,
        .at_cancellation_point = wait->cancellable,
    };
    if (wait->kind != OBJECT_NONE && !wait->timed && may_jump_out(thread, timer_signals))
        doubt(finder, thread, "the handler of a timer signal could jump out of it");
    /* A quick look spares itself the work for waits that cannot be part of a proof. */
    if (wait->kind == OBJECT_NONE || (!finder->tree->thorough && (wait->timed || thread->doubt)))
        return;
    if (came_from_outside(finder, wait))
        doubt(finder, thread, "a process that is not watched could end it");
    else if (wait->kind == OBJECT_CHILD)
        link_children(finder, thread);
    else if (wait->destroys)
        link_destroyer(finder, thread);
    else if (wait->kind == OBJECT_CONDVAR || wait->kind == OBJECT_SEMAPHORE ||
             wait->kind == OBJECT_FUTEX || wait->kind == OBJECT_BARRIER)
        link_to_sharers(finder, thread);
    else if (!is_on_descriptor(wait))
        link_lock(finder, thread);
}

static bool has_cancellable_wait(const ProcessSample *process)
{
    EACH_POINTER (const ThreadSample, thread, process->threads)
        if (thread->wait.cancellable && !thread->wait.timed)
            return process->threads->len > 1;
    return false;
}

static ProcessFacts link_process(const FactFinder *finder, const ProcessSample *process)
{
    const NextTimer timer = next_timer(process);
    const ProcessSample *parent = process->parent;
    EACH_POINTER (ThreadSample, thread, process->threads)
        link_thread(finder, thread, timer.signals);
    return (ProcessFacts){
        .parent = parent ? parent->index : NO_PARENT,
        .in_background =
            process->is_orphan || (parent && is_background_job(process->ignored, parent->ignored)),
        .has_handler = process->may_have_handlers || handled_signals(process),
        .uses_cancellation = finder->tree->thorough && has_cancellable_wait(process) &&
                             process_sample_uses_cancellation(process),
        .has_timer = timer.signals != 0,
        .timer_has_handler = timer.signals & process->caught,
        .timer_due_in_us = timer.due_in_us,
    };
}

static void clear_facts(void *data)
{
    ThreadFacts *facts = data;
    g_clear_pointer(&facts->awaited, g_array_unref);
    g_clear_pointer(&facts->sharers, g_array_unref);
}

static void number_threads(FactFinder *finder)
{
    TreeSample *tree = finder->tree;
    g_clear_pointer(&tree->threads, g_ptr_array_unref);
    g_clear_pointer(&tree->facts, g_array_unref);
    tree->threads = g_ptr_array_new();
    EACH_POINTER (ProcessSample, process, tree->processes) {
        process->index = process_index;
        g_hash_table_insert(finder->by_pid, GINT_TO_POINTER(process->pid), process);
        EACH_POINTER (ThreadSample, thread, process->threads) {
            const pid_t local_tid =
                thread->status.local_tid ? thread->status.local_tid : thread->tid;
            thread->index = tree->threads->len;
            thread->blockers_hold = false;
            thread->absent_owner = 0;
            thread->doubt = NULL;
            g_ptr_array_set_size(thread->blockers, 0);
            g_ptr_array_add(tree->threads, thread);
            g_hash_table_insert(finder->by_local_id, key_in(process, (uint64_t)local_tid), thread);
        }
    }
    tree->facts =
        g_array_set_size(g_array_new(false, true, sizeof(ThreadFacts)), tree->threads->len);
    g_array_set_clear_func(tree->facts, clear_facts);
}

static void prove(TreeSample *tree, const ProcessFacts *processes)
{
    g_autofree Proof *proofs = g_new(Proof, tree->threads->len);
    const Facts facts = {processes,
                         (const ThreadFacts *)(void *)tree->facts->data,
                         tree->processes->len,
                         tree->threads->len,
                         tree->stall_us,
                         tree->is_final,
                         tree->is_exiting};
    tree->deadlocked = prove_deadlocks(&facts, proofs);
    EACH_POINTER (ThreadSample, thread, tree->threads)
        thread->proof = proofs[thread_index];
}

/* Reading every descriptor table is slow. So a quick look first takes it that nobody can end a wait
 * on a descriptor, and checks that only if it would make a deadlock. */
void tree_sample_solve(TreeSample *tree)
{
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_local_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) holders =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autofree ProcessFacts *processes = g_new(ProcessFacts, tree->processes->len);
    FactFinder finder = {tree, descriptor_tables_new(), by_pid, by_local_id, holders};
    tree->solved_us = g_get_monotonic_time();
    number_threads(&finder);
    EACH_POINTER (const ProcessSample, process, tree->processes)
        processes[process_index] = link_process(&finder, process);
    if (!tree->thorough)
        prove(tree, processes);
    if (tree->thorough || tree->deadlocked > 0) {
        EACH_POINTER (ThreadSample, thread, tree->threads)
            if (is_on_descriptor(&thread->wait) && !came_from_outside(&finder, &thread->wait))
                link_descriptor(&finder, thread);
        prove(tree, processes);
    }
    descriptor_tables_free(finder.descriptors);
}

ThreadSample *tree_sample_thread_by_id(const TreeSample *tree, pid_t tid)
{
    ThreadSample *thread = NULL;
    for (guint i = 0; !thread && i < tree->processes->len; i++)
        thread = process_sample_thread(g_ptr_array_index(tree->processes, i), tid);
    return thread;
}

void tree_sample_clear(TreeSample *tree)
{
    g_clear_pointer(&tree->processes, g_ptr_array_unref);
    g_clear_pointer(&tree->threads, g_ptr_array_unref);
    g_clear_pointer(&tree->facts, g_array_unref);
}

static bool needs_any_sharer(const ThreadFacts *facts)
{
    return facts->sharers && !facts->awaited && !facts->owner_is_gone;
}

bool tree_sample_still_holds(const TreeSample *tree)
{
    g_autofree bool *relied_on = g_new0(bool, tree->processes->len);
    bool whole_tree = false;
    EACH_POINTER (const ThreadSample, thread, tree->threads) {
        const ThreadFacts *facts = &g_array_index(tree->facts, ThreadFacts, thread_index);
        whole_tree |= thread->proof.rests_on_tree;
        relied_on[thread->process->index] |= thread->proof.rests_on_tree;
        if (thread->proof.deadlocked && needs_any_sharer(facts))
            EACH (const uint32_t, process, facts->sharers)
                relied_on[*process] = true;
        if (thread->proof.deadlocked && thread->absent_owner &&
            !thread_sample_owner_is_gone(thread))
            return false;
    }
    EACH_POINTER (const ProcessSample, process, tree->processes)
        if (relied_on[process_index] && !process_sample_is_complete(process))
            return false;
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if ((thread->proof.deadlocked || (whole_tree && thread->proof.stuck)) &&
            thread->wait.kind != OBJECT_SPINLOCK && !thread_sample_is_unchanged(thread))
            return false;
    return true;
}

/* A known blocker explains a wait better than "any thread", even where the proof needed that. */
GArray *tree_sample_groups(const TreeSample *tree, const bool *chosen, bool proven)
{
    g_autofree WaitNode *nodes = g_new(WaitNode, tree->threads->len);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    EACH_POINTER (const ThreadSample, thread, tree->threads) {
        const ThreadFacts *facts = &g_array_index(tree->facts, ThreadFacts, thread_index);
        GArray *blockers = g_array_new(false, false, sizeof(uint32_t));
        g_ptr_array_add(lists, blockers);
        EACH_POINTER (const ThreadSample, blocker, thread->blockers)
            g_array_append_val(blockers, blocker->index);
        const bool by_anyone = proven && blockers->len == 0 && needs_any_sharer(facts);
        nodes[thread_index] =
            (WaitNode){thread->process->index, by_anyone ? NEEDS_ANYONE : NEEDS_THREADS,
                       by_anyone ? facts->sharers : blockers, chosen[thread_index]};
    }
    return wait_graph_groups(nodes, tree->threads->len, tree->processes->len);
}
