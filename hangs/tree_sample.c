#include "hangs/tree_sample.h"

#include "base/each.h"
#include "hangs/peers.h"

#include <signal.h>

typedef struct {
    Scene *scene;
    Counterparts *counterparts;
    GHashTable *by_pid;
    GHashTable *by_local_id; /* process index and local tid -> SeenThread */
    GHashTable *holders;     /* process index and address -> GArray of Holder */
} Linker;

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

static gpointer key_in(const SeenProcess *process, uint64_t value)
{
    return GSIZE_TO_POINTER((uint64_t)process->index << 47 ^ value);
}

static ThreadFacts *facts_of(const Linker *linker, const SeenThread *thread)
{
    return &g_array_index(linker->scene->facts, ThreadFacts, thread->index);
}

static void add_index(GArray **list, uint32_t index)
{
    if (!*list)
        *list = g_array_new(false, false, sizeof index);
    g_array_append_val(*list, index);
}

/* `reason` may be NULL, if the report needs none. */
static void doubt(const Linker *linker, SeenThread *thread, const char *reason)
{
    facts_of(linker, thread)->ends_unseen = true;
    thread->doubt = thread->doubt ? thread->doubt : reason;
}

/* NULL if the object is in the process's own memory. */
static const Mapping *shared_mapping_of(const SeenThread *thread)
{
    const Mapping *mapping =
        thread->wait.shared
            ? target_mapping_at(layout_target(thread->process->layout), thread->wait.address)
            : NULL;
    return mapping && mapping->shared ? mapping : NULL;
}

static void link_descriptor(const Linker *linker, SeenThread *thread)
{
    const Peers peers = peers_find(linker->scene, linker->counterparts, thread, NULL);
    facts_of(linker, thread)->sharers = peers.watched;
    if (peers.doubt)
        doubt(linker, thread, peers.doubt);
    for (guint i = 0; peers.watched && i < peers.watched->len; i++) {
        const SeenProcess *process =
            g_ptr_array_index(linker->scene->processes, g_array_index(peers.watched, uint32_t, i));
        EACH_POINTER (SeenThread, other, process->threads)
            if (other != thread)
                g_ptr_array_add(thread->blockers, other);
    }
    thread->blockers_hold = thread->wait.kind == OBJECT_FILE_LOCK;
}

/* Any thread that can reach the object's memory could end the wait. */
static void link_to_sharers(const Linker *linker, SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    const bool is_frozen = thread->process->dumped || g_ascii_toupper(thread->status.state) == 'T';
    const bool is_unmapped =
        thread->process->dumped && wait->shared && wait->address &&
        !target_mapping_at(layout_target(thread->process->layout), wait->address);
    if (wait->word_changed && is_frozen) {
        doubt(linker, thread, "its futex has changed, so a wake-up may be on its way");
    } else if (is_unmapped ||
               (shared && (thread->process->dumped || !peers_memory_is_anonymous(shared)))) {
        doubt(linker, thread, "another process could end it through the shared memory");
    } else if (shared) {
        const Peers peers = peers_find(linker->scene, linker->counterparts, thread, shared);
        facts_of(linker, thread)->sharers = peers.watched;
        if (peers.doubt)
            doubt(linker, thread, peers.doubt);
    } else {
        add_index(&facts_of(linker, thread)->sharers, thread->process->index);
    }
}

static void link_to_thread(const Linker *linker, SeenThread *thread, SeenThread *other, bool holds)
{
    add_index(&facts_of(linker, thread)->awaited, other->index);
    g_ptr_array_add(thread->blockers, other);
    thread->blockers_hold = holds;
}

static void link_to_absent_owner(const Linker *linker, SeenThread *thread, pid_t owner)
{
    thread->absent_owner = owner;
    thread->blockers_hold = facts_of(linker, thread)->owner_is_gone = true;
}

/* Where another process has the same shared memory; NULL if it does not. */
static Address address_in(const SeenProcess *other, const Mapping *shared, Address address)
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

static const GArray *holders_of(const Linker *linker, const SeenThread *thread)
{
    const Scene *scene = linker->scene;
    const Address lock = thread->wait.address;
    const gpointer key = key_in(thread->process, address_value(lock));
    GArray *holders = g_hash_table_lookup(linker->holders, key);
    if (holders)
        return holders;
    g_hash_table_insert(linker->holders, key, holders = g_array_new(false, false, sizeof(Holder)));
    const Mapping *mapping = shared_mapping_of(thread);
    EACH_POINTER (const SeenProcess, process, scene->processes) {
        const Address there = process == thread->process ? lock
                              : mapping                  ? address_in(process, mapping, lock)
                                                         : NULL;
        if (there && scene->find_holders)
            scene->find_holders(process, there, holders);
    }
    return holders;
}

static SeenThread *thread_with_id(const Linker *linker, const SeenProcess *process, pid_t id)
{
    SeenThread *thread = g_hash_table_lookup(linker->by_local_id, key_in(process, (uint64_t)id));
    return thread || id != process->leader_id ? thread : seen_thread_by_id(process, process->pid);
}

static SeenThread *sole_holder(const Linker *linker, const SeenThread *thread)
{
    const GArray *holders = holders_of(linker, thread);
    return holders->len == 1 ? g_array_index(holders, Holder, 0).thread : NULL;
}

static void link_to_private_owner(const Linker *linker, SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    SeenThread *owner = thread_with_id(linker, thread->process, wait->owner);
    /* A hold that was inherited at a fork still names the parent's thread. */
    if (!owner && wait->kind != OBJECT_THREAD)
        owner = sole_holder(linker, thread);
    if (owner)
        link_to_thread(linker, thread, owner, wait->kind != OBJECT_THREAD);
    else if (thread->process->leader_id_state == LEADER_ID_UNKNOWN && wait->kind != OBJECT_THREAD)
        doubt(linker, thread,
              "after a raw clone, the first thread may own it under its parent's id");
    else
        link_to_absent_owner(linker, thread, wait->owner);
}

/* A thread that probes saw take the lock, and that bears the id which the lock names. */
static SeenThread *recorded_owner(const Linker *linker, const SeenThread *thread)
{
    EACH (const Holder, holder, holders_of(linker, thread))
        if (holder->thread && holder->thread->wait.address != thread->wait.address &&
            thread_with_id(linker, holder->thread->process, thread->wait.owner) == holder->thread)
            return holder->thread;
    return NULL;
}

/* The lock gives the owner's id in the owner's pid namespace. It can be looked up only if every
 * process that could have taken the lock is known to be in the waiter's. */
static void link_to_shared_owner(const Linker *linker, SeenThread *thread, const Mapping *shared)
{
    const pid_t id = thread->wait.owner;
    const bool is_live = !thread->process->dumped;
    SeenThread *owner = recorded_owner(linker, thread);
    if (owner) {
        link_to_thread(linker, thread, owner, true);
        return;
    }
    const Peers peers =
        is_live ? peers_find(linker->scene, linker->counterparts, thread, shared) : (Peers){0};
    const bool is_anonymous = peers_memory_is_anonymous(shared);
    facts_of(linker, thread)->sharers = peers.watched;
    owner = thread_with_id(linker, thread->process, id);
    for (guint i = 0; !owner && peers.watched && i < peers.watched->len; i++)
        owner = thread_with_id(
            linker,
            g_ptr_array_index(linker->scene->processes, g_array_index(peers.watched, uint32_t, i)),
            id);
    if (owner)
        link_to_thread(linker, thread, owner, true);
    else
        link_to_absent_owner(linker, thread, id);
    ProcStatus status;
    if (peers.several_pid_namespaces ||
        (!is_anonymous && (!is_live || peers.doubt || !peers_all_are_listed())))
        doubt(linker, thread, "its owner may be in another process or pid namespace");
    else if (!owner && (!is_live || !is_anonymous || peers.doubt ||
                        (thread->status.local_tid == thread->tid && proc_status(id, &status) &&
                         status.has_memory)))
        doubt(linker, thread, "its owner may be in a process that is not watched");
}

static bool link_to_queued_writers(const Linker *linker, SeenThread *thread)
{
    EACH_POINTER (SeenThread, other, thread->process->threads)
        if (other->wait.kind == OBJECT_RWLOCK && other->wait.address == thread->wait.address &&
            other->wait.mode == MODE_WRITE && !other->wait.timed && thread->blockers->len == 0)
            link_to_thread(linker, thread, other, false);
    return thread->blockers->len > 0;
}

/* Holders are believed only if the object has room for them all. */
static bool link_to_holders(const Linker *linker, SeenThread *thread)
{
    const GArray *holders = holders_of(linker, thread);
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
            link_to_thread(linker, thread, holder->thread, true);
        else
            link_to_absent_owner(linker, thread, holder->departed);
    }
    /* These keep no owner, so nothing stops another thread from releasing them. */
    facts_of(linker, thread)->anyone_may_unlock |=
        wait->kind == OBJECT_RWLOCK || wait->kind == OBJECT_SPINLOCK;
    return true;
}

static void link_lock(const Linker *linker, SeenThread *thread)
{
    const Scene *scene = linker->scene;
    const Wait *wait = &thread->wait;
    const Mapping *shared = shared_mapping_of(thread);
    ThreadFacts *facts = facts_of(linker, thread);
    facts->handed_off = scene->is_baton && scene->is_baton(thread->process, wait->address);
    if (!facts->handed_off && wait->owner && shared)
        link_to_shared_owner(linker, thread, shared);
    else if (!facts->handed_off && wait->owner)
        link_to_private_owner(linker, thread);
    else if (facts->handed_off || !(wait->behind_writer ? link_to_queued_writers(linker, thread)
                                                        : link_to_holders(linker, thread)))
        link_to_sharers(linker, thread);
    else if (shared && !thread->process->dumped)
        facts->sharers = peers_find(scene, linker->counterparts, thread, shared).watched;
}

/* Those who still wait there know where the object starts. */
static void link_destroyer(const Linker *linker, SeenThread *thread)
{
    enum { LARGEST_OBJECT = 48 };
    EACH_POINTER (const SeenThread, other, thread->process->threads)
        if (other->wait.kind == thread->wait.kind && !other->wait.destroys &&
            address_within(address_of(thread->call.arguments[0]), other->wait.address,
                           LARGEST_OBJECT))
            thread->wait.address = other->wait.address;
    link_to_sharers(linker, thread);
}

/* How a shell without job control starts `command &`. */
static bool is_background_job(SignalSet ignored_by_child, SignalSet ignored_by_parent)
{
    const SignalSet keyboard = signal_bit(SIGINT) | signal_bit(SIGQUIT);
    return (ignored_by_child & keyboard) == keyboard && (ignored_by_parent & keyboard) != keyboard;
}

/* A shell asks for any child, but goes on only once its foreground job has ended. */
static GArray *awaited_children(const SeenThread *thread)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GArray) foreground = g_array_new(false, false, sizeof(pid_t));
    EACH_POINTER (const SeenThread, parent, thread->process->threads)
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

static void link_children(const Linker *linker, SeenThread *thread)
{
    g_autoptr(GArray) pids = awaited_children(thread);
    GArray **sharers = &facts_of(linker, thread)->sharers;
    bool all_known = pids->len > 0;
    EACH (const pid_t, pid, pids) {
        const SeenProcess *child = g_hash_table_lookup(linker->by_pid, GINT_TO_POINTER(*pid));
        all_known &= child && child->threads->len > 0;
        if (!child)
            continue;
        add_index(sharers, child->index);
        g_ptr_array_extend(thread->blockers, child->threads, NULL, NULL);
    }
    if (!all_known)
        doubt(linker, thread, NULL);
    /* Another thread could start a child that does end. */
    else if (!thread->wait.child && thread->process->threads->len > 1)
        add_index(sharers, thread->process->index);
}

static bool came_from_outside(const Linker *linker, const Wait *wait)
{
    GPtrArray *pipes = linker->scene->outside_pipes;
    g_autofree char *name = wait->kind == OBJECT_PIPE ? wait_file_name(wait) : NULL;
    return name && (wait->variety ||
                    (pipes && g_ptr_array_find_with_equal_func(pipes, name, g_str_equal, NULL)));
}

static bool is_asleep(const Linker *linker, const SeenThread *thread)
{
    const char state = thread->status.state;
    if (thread->wait.kind == OBJECT_SPINLOCK)
        return true;
    if (state == 'T' || state == 't')
        return linker->scene->stops_are_snapshots && thread->wait.in_futex;
    /* A quick look's status may date from a moment when the thread was awake. */
    return state == 'S' || !linker->scene->thorough;
}

static SignalSet handled_signals(const SeenProcess *process)
{
    static const int disregarded[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    SignalSet handled = process->caught & ~LIBC_SIGNALS;
    for (size_t i = 0; i < G_N_ELEMENTS(disregarded); i++)
        handled &= ~signal_bit(disregarded[i]);
    return handled;
}

static NextTimer next_timer(const SeenProcess *process)
{
    return timers_next(process->timers, process->posix_timers, process->ignored | LIBC_SIGNALS);
}

/* Without probes, a handler is the only sign of an alarm. */
static bool may_jump_out(const SeenThread *thread, SignalSet timer_signals)
{
    return !thread->process->probed_from_start && handled_signals(thread->process) &
                                                      ~thread->status.blocked &
                                                      (signal_bit(SIGALRM) | timer_signals);
}

static bool is_on_descriptor(const Wait *wait)
{
    return wait->kind == OBJECT_PIPE || wait->kind == OBJECT_FILE_LOCK;
}

/* Leaves a wait on a descriptor with nobody to end it; see scene_solve(). */
static void link_thread(const Linker *linker, SeenThread *thread, SignalSet timer_signals)
{
    const Wait *wait = &thread->wait;
    *facts_of(linker, thread) = (ThreadFacts){
        .process = thread->process->index,
        .kind = is_asleep(linker, thread) ? wait->kind : OBJECT_NONE,
        .mode = wait->mode,
        .waited_us =
            linker->scene->solved_us - (thread->spun_on ? thread->spun_since_us : thread->since_us),
        .timed = wait->timed,
        .anyone_may_unlock = wait->anyone_may_unlock,
        .at_cancellation_point = wait->cancellable,
    };
    if (wait->kind != OBJECT_NONE && !wait->timed && may_jump_out(thread, timer_signals))
        doubt(linker, thread, "the handler of a timer signal could jump out of it");
    /* A quick look spares itself the work for waits that cannot be part of a proof. */
    if (wait->kind == OBJECT_NONE || (!linker->scene->thorough && (wait->timed || thread->doubt)))
        return;
    if (came_from_outside(linker, wait))
        doubt(linker, thread, "a process that is not watched could end it");
    else if (wait->kind == OBJECT_CHILD)
        link_children(linker, thread);
    else if (wait->destroys)
        link_destroyer(linker, thread);
    else if (wait->kind == OBJECT_CONDVAR || wait->kind == OBJECT_SEMAPHORE ||
             wait->kind == OBJECT_FUTEX || wait->kind == OBJECT_BARRIER)
        link_to_sharers(linker, thread);
    else if (!is_on_descriptor(wait))
        link_lock(linker, thread);
}

static bool has_cancellable_wait(const SeenProcess *process)
{
    EACH_POINTER (const SeenThread, thread, process->threads)
        if (thread->wait.cancellable && !thread->wait.timed)
            return process->threads->len > 1;
    return false;
}

static ProcessFacts link_process(const Linker *linker, const SeenProcess *process)
{
    const NextTimer timer = next_timer(process);
    const SeenProcess *parent = process->parent;
    EACH_POINTER (SeenThread, thread, process->threads)
        link_thread(linker, thread, timer.signals);
    return (ProcessFacts){
        .parent = parent ? parent->index : NO_PARENT,
        .in_background =
            process->is_orphan || (parent && is_background_job(process->ignored, parent->ignored)),
        .has_handler = process->may_have_handlers || handled_signals(process),
        .uses_cancellation = linker->scene->thorough && has_cancellable_wait(process) &&
                             seen_process_uses_cancellation(process),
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

static void number_threads(Linker *linker)
{
    Scene *scene = linker->scene;
    g_clear_pointer(&scene->threads, g_ptr_array_unref);
    g_clear_pointer(&scene->facts, g_array_unref);
    scene->threads = g_ptr_array_new();
    EACH_POINTER (SeenProcess, process, scene->processes) {
        process->index = process_index;
        g_hash_table_insert(linker->by_pid, GINT_TO_POINTER(process->pid), process);
        EACH_POINTER (SeenThread, thread, process->threads) {
            const pid_t local_tid =
                thread->status.local_tid ? thread->status.local_tid : thread->tid;
            thread->index = scene->threads->len;
            thread->blockers_hold = false;
            thread->absent_owner = 0;
            thread->doubt = NULL;
            g_ptr_array_set_size(thread->blockers, 0);
            g_ptr_array_add(scene->threads, thread);
            g_hash_table_insert(linker->by_local_id, key_in(process, (uint64_t)local_tid), thread);
        }
    }
    scene->facts =
        g_array_set_size(g_array_new(false, true, sizeof(ThreadFacts)), scene->threads->len);
    g_array_set_clear_func(scene->facts, clear_facts);
}

static void prove(Scene *scene, const ProcessFacts *processes)
{
    g_autofree Proof *proofs = g_new(Proof, scene->threads->len);
    const Facts facts = {processes,
                         (const ThreadFacts *)(void *)scene->facts->data,
                         scene->processes->len,
                         scene->threads->len,
                         scene->stall_us,
                         scene->is_final,
                         scene->is_exiting};
    scene->deadlocked = prove_deadlocks(&facts, proofs);
    EACH_POINTER (SeenThread, thread, scene->threads)
        thread->proof = proofs[thread_index];
}

/* Reading every descriptor table is slow. So a quick look first takes it that nobody can end a wait
 * on a descriptor, and checks that only if it would make a deadlock. */
void scene_solve(Scene *scene)
{
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_local_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) holders =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autofree ProcessFacts *processes = g_new(ProcessFacts, scene->processes->len);
    Linker linker = {scene, counterparts_new(), by_pid, by_local_id, holders};
    scene->solved_us = g_get_monotonic_time();
    number_threads(&linker);
    EACH_POINTER (const SeenProcess, process, scene->processes)
        processes[process_index] = link_process(&linker, process);
    if (!scene->thorough)
        prove(scene, processes);
    if (scene->thorough || scene->deadlocked > 0) {
        EACH_POINTER (SeenThread, thread, scene->threads)
            if (is_on_descriptor(&thread->wait) && !came_from_outside(&linker, &thread->wait))
                link_descriptor(&linker, thread);
        prove(scene, processes);
    }
    counterparts_free(linker.counterparts);
}

SeenThread *scene_thread_by_id(const Scene *scene, pid_t tid)
{
    SeenThread *thread = NULL;
    for (guint i = 0; !thread && i < scene->processes->len; i++)
        thread = seen_thread_by_id(g_ptr_array_index(scene->processes, i), tid);
    return thread;
}

void scene_clear(Scene *scene)
{
    g_clear_pointer(&scene->processes, g_ptr_array_unref);
    g_clear_pointer(&scene->threads, g_ptr_array_unref);
    g_clear_pointer(&scene->facts, g_array_unref);
}

static bool needs_any_sharer(const ThreadFacts *facts)
{
    return facts->sharers && !facts->awaited && !facts->owner_is_gone;
}

bool scene_still_holds(const Scene *scene)
{
    g_autofree bool *relied_on = g_new0(bool, scene->processes->len);
    bool whole_tree = false;
    EACH_POINTER (const SeenThread, thread, scene->threads) {
        const ThreadFacts *facts = &g_array_index(scene->facts, ThreadFacts, thread_index);
        whole_tree |= thread->proof.rests_on_tree;
        relied_on[thread->process->index] |= thread->proof.rests_on_tree;
        if (thread->proof.deadlocked && needs_any_sharer(facts))
            EACH (const uint32_t, process, facts->sharers)
                relied_on[*process] = true;
        if (thread->proof.deadlocked && thread->absent_owner && !seen_owner_is_gone(thread))
            return false;
    }
    EACH_POINTER (const SeenProcess, process, scene->processes)
        if (relied_on[process_index] && !seen_process_is_complete(process))
            return false;
    EACH_POINTER (const SeenThread, thread, scene->threads)
        if ((thread->proof.deadlocked || (whole_tree && thread->proof.stuck)) &&
            thread->wait.kind != OBJECT_SPINLOCK && !seen_thread_is_unchanged(thread))
            return false;
    return true;
}

/* A known blocker explains a wait better than "any thread", even where the proof needed that. */
GArray *scene_knots(const Scene *scene, const bool *chosen, bool proven)
{
    g_autofree WaitNode *nodes = g_new(WaitNode, scene->threads->len);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    EACH_POINTER (const SeenThread, thread, scene->threads) {
        const ThreadFacts *facts = &g_array_index(scene->facts, ThreadFacts, thread_index);
        GArray *blockers = g_array_new(false, false, sizeof(uint32_t));
        g_ptr_array_add(lists, blockers);
        EACH_POINTER (const SeenThread, blocker, thread->blockers)
            g_array_append_val(blockers, blocker->index);
        const bool by_anyone = proven && blockers->len == 0 && needs_any_sharer(facts);
        nodes[thread_index] =
            (WaitNode){thread->process->index, by_anyone ? NEEDS_ANYONE : NEEDS_THREADS,
                       by_anyone ? facts->sharers : blockers, chosen[thread_index]};
    }
    return wait_graph_knots(nodes, scene->threads->len, scene->processes->len);
}
