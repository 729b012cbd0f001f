#include "waits/links.h"

#include "base/each.h"
#include "tracee/live.h"
#include "waits/counterparts.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Scene *scene;
    Counterparts *counterparts;
    GHashTable *by_pid;
    GHashTable *by_local_id; /* process index and local tid -> SeenThread */
    GHashTable *holders;     /* process index and address -> GArray of Holder */
} Linker;

bool wait_is_for_lock(const Wait *wait)
{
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

static WaitNode *node_of(const Linker *linker, const SeenThread *thread)
{
    return &g_array_index(linker->scene->nodes, WaitNode, thread->index);
}

static void need(const Linker *linker, const SeenThread *thread, Need kind, uint32_t other)
{
    WaitNode *node = node_of(linker, thread);
    node->need = kind;
    if (!node->others)
        node->others = g_array_new(false, false, sizeof other);
    g_array_append_val((GArray *)node->others, other);
}

static void doubt(const Linker *linker, SeenThread *thread, const char *reason)
{
    node_of(linker, thread)->need = NEEDS_NOTHING;
    thread->doubt = reason;
}

static SignalSet handled_signals(const SeenProcess *process)
{
    enum { LIBC_CANCEL = 32, LIBC_SET_ID = 33 };
    static const int disregarded[] = {LIBC_CANCEL, LIBC_SET_ID, SIGSEGV, SIGBUS, SIGFPE,
                                      SIGILL,      SIGTRAP,     SIGSYS,  SIGABRT};
    SignalSet handled = process->caught;
    for (size_t i = 0; i < G_N_ELEMENTS(disregarded); i++)
        handled &= ~signal_bit(disregarded[i]);
    return handled;
}

/* A handler may post, write or unlock; any other wait it can leave only by a jump, as alarms do. */
static const char *how_a_signal_could_end(const SeenThread *thread)
{
    const SeenProcess *process = thread->process;
    const ObjectKind kind = thread->wait.kind;
    const bool handlers_can_act = kind == OBJECT_SEMAPHORE || kind == OBJECT_FUTEX ||
                                  kind == OBJECT_PIPE || kind == OBJECT_FILE_LOCK;
    if (handlers_can_act && process->may_have_handlers)
        return "a core does not show whether a signal handler could end it";
    if (handlers_can_act && handled_signals(process))
        return "a signal handler could end it";
    if (handled_signals(process) & ~thread->status.blocked &
        (signal_bit(SIGALRM) | process->timer_signals))
        return "the handler of a timer signal could jump out of it";
    return NULL;
}

static pid_t some_thread(const SeenProcess *process)
{
    return process->threads->len ? ((const SeenThread *)process->threads->pdata[0])->tid
                                 : process->pid;
}

static bool is_counterpart(const Linker *linker, const SeenThread *waiter, const Mapping *shared,
                           pid_t via, Target *target)
{
    if (!shared)
        return counterpart_by_descriptor(linker->counterparts, via,
                                         target->pid == waiter->process->pid, &waiter->wait);
    return counterpart_by_mapping(target_mappings(target), shared);
}

static bool has_outside_counterpart(const Linker *linker, const SeenThread *waiter,
                                    const Mapping *shared)
{
    g_autoptr(GArray) pids = proc_numbers(".");
    EACH (const int, pid, pids) {
        if (g_hash_table_contains(linker->by_pid, GINT_TO_POINTER(*pid)))
            continue;
        g_autoptr(Target) target = live_target_new(*pid);
        if (is_counterpart(linker, waiter, shared, *pid, target))
            return true;
    }
    return false;
}

/* Any thread of the processes that share the mapping or, without one, the descriptor's file. */
static void need_counterparts(const Linker *linker, SeenThread *thread, const Mapping *shared)
{
    EACH_POINTER (const SeenProcess, process, linker->scene->processes) {
        if (process->threads->len == 0 ||
            !is_counterpart(linker, thread, shared, some_thread(process),
                            layout_target(process->layout)))
            continue;
        need(linker, thread, NEEDS_ANYONE, process->index);
        EACH_POINTER (SeenThread, other, process->threads)
            if (!shared && other != thread)
                g_ptr_array_add(thread->blockers, other);
    }
    if (!node_of(linker, thread)->others ||
        (linker->scene->thorough && has_outside_counterpart(linker, thread, shared)))
        doubt(linker, thread, "a process that is not watched could end it");
}

/* Only a fork can come by such memory. Files and segments can be opened later, even deleted ones.
 */
static bool is_anonymous(const Mapping *shared)
{
    return strcmp(shared->path, "/dev/zero") == 0 || g_str_has_prefix(shared->path, "[anon_shmem:");
}

static void need_anyone(const Linker *linker, SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    const Mapping *mapping =
        wait->shared ? target_mapping_at(layout_target(thread->process->layout), wait->address)
                     : NULL;
    const bool is_frozen = thread->process->dumped || g_ascii_toupper(thread->status.state) == 'T';
    if (wait->word_changed && is_frozen)
        doubt(linker, thread, "its futex has changed, so a wake-up may be on its way");
    else if (!mapping || !mapping->shared)
        need(linker, thread, NEEDS_ANYONE, thread->process->index);
    else if (thread->process->dumped || !is_anonymous(mapping))
        doubt(linker, thread, "another process could end it through the shared memory");
    else
        need_counterparts(linker, thread, mapping);
}

static void need_thread(const Linker *linker, SeenThread *thread, SeenThread *other, bool holds)
{
    need(linker, thread, NEEDS_THREADS, other->index);
    g_ptr_array_add(thread->blockers, other);
    thread->blockers_hold = holds;
}

/* Its own plain mutex, or a dead owner's: some other thread might yet unlock it. */
static void need_unless_baton(const Linker *linker, SeenThread *thread, SeenThread *owner)
{
    thread->blockers_hold = true;
    if (owner)
        g_ptr_array_add(thread->blockers, owner);
    thread->assumes_no_baton = thread->since_us <= linker->scene->baton_free_before_us;
    if (!thread->assumes_no_baton)
        need_anyone(linker, thread);
    else if (owner)
        need(linker, thread, NEEDS_THREADS, owner->index);
    else
        node_of(linker, thread)->need = NEEDS_MIRACLE;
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
    const Mapping *mapping = thread->wait.shared
                                 ? target_mapping_at(layout_target(thread->process->layout), lock)
                                 : NULL;
    EACH_POINTER (const SeenProcess, process, scene->processes) {
        const Address there = process == thread->process   ? lock
                              : mapping && mapping->shared ? address_in(process, mapping, lock)
                                                           : NULL;
        if (there && scene->find_holders)
            scene->find_holders(process, there, holders);
    }
    return holders;
}

static SeenThread *owner_of(const Linker *linker, const SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    SeenThread *owner =
        g_hash_table_lookup(linker->by_local_id, key_in(thread->process, (uint64_t)wait->owner));
    for (guint i = 0; !owner && wait->shared && i < linker->scene->processes->len; i++) {
        const SeenProcess *other = g_ptr_array_index(linker->scene->processes, i);
        owner = g_hash_table_lookup(linker->by_local_id, key_in(other, (uint64_t)wait->owner));
    }
    /* A hold that was inherited at a fork still names the parent's thread. */
    if (!owner && wait->kind != OBJECT_THREAD && holders_of(linker, thread)->len == 1)
        owner = g_array_index(holders_of(linker, thread), Holder, 0).thread;
    return owner;
}

/* Ids in another pid namespace cannot be looked up from here. */
static bool could_live_outside(const SeenThread *thread)
{
    ProcStatus status;
    return thread->wait.shared &&
           (thread->process->dumped || thread->status.local_tid != thread->tid ||
            (proc_status(thread->absent_owner, &status) && status.has_memory));
}

static void link_to_owner(const Linker *linker, SeenThread *thread, SeenThread *owner)
{
    const Scene *scene = linker->scene;
    if (scene->is_baton && scene->is_baton(thread->process, thread->wait.address)) {
        need_anyone(linker, thread);
    } else if (!owner) {
        thread->absent_owner = thread->absent_owner ? thread->absent_owner : thread->wait.owner;
        if (!thread->owner_missed_us)
            thread->owner_missed_us = g_get_monotonic_time();
        if (could_live_outside(thread))
            doubt(linker, thread, "its owner is in a process that is not watched");
        else
            need_unless_baton(linker, thread, NULL);
    } else if (owner == thread && thread->wait.anyone_may_unlock) {
        need_unless_baton(linker, thread, owner);
    } else {
        need_thread(linker, thread, owner, thread->wait.kind != OBJECT_THREAD);
    }
}

static bool link_to_queued_writers(const Linker *linker, SeenThread *thread)
{
    EACH_POINTER (SeenThread, other, thread->process->threads)
        if (other->wait.kind == OBJECT_RWLOCK && other->wait.address == thread->wait.address &&
            other->wait.mode == MODE_WRITE && !other->wait.timed && thread->blockers->len == 0)
            need_thread(linker, thread, other, false);
    return thread->blockers->len > 0;
}

/* Holders are believed only if the object has room for them all. */
static bool link_to_holders(const Linker *linker, SeenThread *thread)
{
    const GArray *holders = holders_of(linker, thread);
    const Wait *wait = &thread->wait;
    const Scene *scene = linker->scene;
    if (holders->len == 0 || (scene->is_baton && scene->is_baton(thread->process, wait->address)))
        return false;
    const Holder *first = &g_array_index(holders, Holder, 0);
    if (first->mode == MODE_READ
            ? wait->mode == MODE_READ || (wait->readers && holders->len > wait->readers)
            : holders->len > 1)
        return false;
    EACH (const Holder, holder, holders) {
        if (holder->thread && holder->mode == MODE_READ)
            continue;
        thread->absent_owner = holder->departed;
        link_to_owner(linker, thread, holder->thread);
        return true;
    }
    EACH (const Holder, holder, holders)
        need_thread(linker, thread, holder->thread, true);
    return true;
}

static void link_lock(const Linker *linker, SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    if (wait->owner)
        link_to_owner(linker, thread, owner_of(linker, thread));
    else if (!(wait->behind_writer ? link_to_queued_writers(linker, thread)
                                   : link_to_holders(linker, thread)))
        need_anyone(linker, thread);
}

/* How a shell without job control starts `command &`. */
static bool is_background_job(const ProcStatus *child, const ProcStatus *parent)
{
    const SignalSet keyboard = signal_bit(SIGINT) | signal_bit(SIGQUIT);
    return (child->ignored & keyboard) == keyboard && (parent->ignored & keyboard) != keyboard;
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
                                : !is_background_job(&status, &thread->status)))
            g_array_append_val(foreground, *pid);
    }
    return g_array_ref(foreground->len > 0 || thread->wait.child ? foreground : pids);
}

static void link_children(const Linker *linker, SeenThread *thread)
{
    g_autoptr(GArray) pids = awaited_children(thread);
    bool all_known = true;
    EACH (const pid_t, pid, pids) {
        const SeenProcess *child = g_hash_table_lookup(linker->by_pid, GINT_TO_POINTER(*pid));
        all_known &= child && child->threads->len > 0;
        if (!child)
            continue;
        need(linker, thread, NEEDS_ANYONE, child->index);
        g_ptr_array_extend(thread->blockers, child->threads, NULL, NULL);
    }
    if (!all_known)
        doubt(linker, thread, NULL);
    /* Another thread could start a child that does end. */
    else if (!thread->wait.child && pids->len > 0 && thread->process->threads->len > 1)
        need(linker, thread, NEEDS_ANYONE, thread->process->index);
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

static void link_thread(const Linker *linker, SeenThread *thread)
{
    const Wait *wait = &thread->wait;
    WaitNode *node = node_of(linker, thread);
    const char *by_signal = how_a_signal_could_end(thread);
    node->parked = wait->kind == OBJECT_CONDVAR || wait->kind == OBJECT_SEMAPHORE ||
                   wait->kind == OBJECT_FUTEX || wait->kind == OBJECT_PIPE;
    /* A quick look spares itself the work for waits that cannot be part of a proof. */
    if (wait->kind == OBJECT_NONE || (!linker->scene->thorough && (wait->timed || by_signal)))
        return;
    if (came_from_outside(linker, wait))
        doubt(linker, thread, "a process that is not watched could end it");
    else if (wait->kind == OBJECT_PIPE || wait->kind == OBJECT_FILE_LOCK)
        need_counterparts(linker, thread, NULL);
    else if (wait->kind == OBJECT_CHILD)
        link_children(linker, thread);
    else if (node->parked || wait->kind == OBJECT_BARRIER)
        need_anyone(linker, thread);
    else
        link_lock(linker, thread);
    thread->blockers_hold |= wait->kind == OBJECT_FILE_LOCK;
    if (wait->timed || !is_asleep(linker, thread))
        doubt(linker, thread, NULL);
    else if (by_signal)
        doubt(linker, thread, by_signal);
}

static void clear_node(void *data)
{
    const WaitNode *node = data;
    if (node->others)
        g_array_unref((GArray *)node->others);
}

static GArray *node_array_new(guint count)
{
    GArray *nodes = g_array_set_size(g_array_new(false, true, sizeof(WaitNode)), count);
    g_array_set_clear_func(nodes, clear_node);
    return nodes;
}

static void number_threads(Linker *linker, uint32_t *parents)
{
    Scene *scene = linker->scene;
    EACH_POINTER (SeenProcess, process, scene->processes) {
        process->index = process_index;
        parents[process_index] = process->parent ? process->parent->index : NO_PARENT;
        g_hash_table_insert(linker->by_pid, GINT_TO_POINTER(process->pid), process);
        EACH_POINTER (SeenThread, thread, process->threads) {
            const pid_t local_tid =
                thread->status.local_tid ? thread->status.local_tid : thread->tid;
            thread->index = scene->threads->len;
            thread->blockers_hold = thread->assumes_no_baton = false;
            thread->absent_owner = 0;
            thread->doubt = NULL;
            g_ptr_array_set_size(thread->blockers, 0);
            g_ptr_array_add(scene->threads, thread);
            g_hash_table_insert(linker->by_local_id, key_in(process, (uint64_t)local_tid), thread);
        }
    }
}

void scene_solve(Scene *scene)
{
    g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_local_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) holders =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autofree uint32_t *parents = g_new(uint32_t, scene->processes->len);
    Linker linker = {scene, counterparts_new(), by_pid, by_local_id, holders};
    g_clear_pointer(&scene->threads, g_ptr_array_unref);
    g_clear_pointer(&scene->nodes, g_array_unref);
    scene->threads = g_ptr_array_new();
    number_threads(&linker, parents);
    scene->nodes = node_array_new(scene->threads->len);
    EACH_POINTER (SeenThread, thread, scene->threads) {
        node_of(&linker, thread)->process = thread->process->index;
        link_thread(&linker, thread);
    }
    counterparts_free(linker.counterparts);
    scene->stuck = wait_graph_solve((WaitNode *)(void *)scene->nodes->data, scene->nodes->len,
                                    parents, scene->processes->len);
    EACH_POINTER (SeenThread, thread, scene->threads)
        thread->stuck = node_of(&linker, thread)->stuck;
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
    g_clear_pointer(&scene->nodes, g_array_unref);
}

bool scene_still_holds(const Scene *scene)
{
    g_autofree bool *relied_on = g_new0(bool, scene->processes->len);
    EACH (const WaitNode, node, scene->nodes)
        if (node->stuck && node->need == NEEDS_ANYONE)
            EACH (const uint32_t, process, node->others)
                relied_on[*process] = true;
    EACH_POINTER (const SeenThread, thread, scene->threads)
        if (thread->stuck && thread->absent_owner && !seen_owner_is_gone(thread))
            return false;
    EACH_POINTER (const SeenProcess, process, scene->processes)
        if (relied_on[process_index] && !seen_process_is_complete(process))
            return false;
    EACH_POINTER (const SeenThread, thread, scene->threads)
        if (thread->stuck && thread->wait.kind != OBJECT_SPINLOCK &&
            !seen_thread_is_unchanged(thread))
            return false;
    return true;
}

/* A known blocker explains a wait better than "any thread", even where the proof needed that. */
GArray *scene_knots(const Scene *scene, const bool *chosen, bool proven)
{
    g_autoptr(GArray) nodes = node_array_new(scene->threads->len);
    EACH_POINTER (const SeenThread, thread, scene->threads) {
        WaitNode *node = &g_array_index(nodes, WaitNode, thread_index);
        GArray *others = g_array_new(false, false, sizeof(uint32_t));
        *node = (WaitNode){thread->process->index, NEEDS_THREADS, others,
                           .stuck = chosen[thread_index]};
        EACH_POINTER (const SeenThread, blocker, thread->blockers)
            g_array_append_val(others, blocker->index);
        const WaitNode *solved = &g_array_index(scene->nodes, WaitNode, thread_index);
        if (proven && node->stuck && others->len == 0 && !thread->absent_owner &&
            solved->need == NEEDS_ANYONE) {
            node->need = NEEDS_ANYONE;
            g_array_append_vals(others, solved->others->data, solved->others->len);
        }
    }
    return wait_graph_knots((const WaitNode *)(void *)nodes->data, nodes->len,
                            scene->processes->len);
}
