#include "hangs/hang_finding.h"

#include "base/each.h"
#include "history/history.h"
#include "symbolize/names/names.h"
#include "symbolize/unwind/stacks.h"
#include "tracee/ptrace/pause.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Past this many, the stack pointer and pc have to do; they give the same frames, and fewer names.
 */
enum { THREADS_PAUSED = 64 };

/* One thread of the cast. */
typedef struct {
    SeenThread *seen;
    FindingThread *told;
    GArray *frames;
} Sitter;

typedef struct {
    const Scene *scene;
    Finding *finding;
    GPtrArray *sitters;
    Sitter **by_index;
    Namer **namers;      /* for each process */
    GHashTable *objects; /* by a description of where they are */
    GHashTable *absent;  /* tid -> FindingThread */
    GHashTable *holds;   /* "thread object" for each hold that has been added */
    GPtrArray *doubts;
} Studio;

Cast cast_new(void)
{
    return (Cast){g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
}

void cast_clear(Cast *cast)
{
    g_ptr_array_unref(cast->causes);
    g_ptr_array_unref(cast->behind);
    g_ptr_array_unref(cast->bystanders);
}

/* The recorder, which lies in no file, naps while it waits for an answer from us. */
static bool waits_for_us(const SeenThread *thread)
{
    return thread->wait.kind == OBJECT_FUTEX && thread->wait.timed && thread->wait.shared &&
           process_of(thread)->memory->probes &&
           !layout_locate(thread->process->layout, thread->call.pc).module;
}

static Activity activity_of(const SeenThread *thread)
{
    if (waits_for_us(thread))
        return ACTIVITY_RUNNING;
    const char state = thread->status.state;
    const bool at_our_stop = state == 't' && thread->status.tracer == getpid();
    if (thread->wait.kind != OBJECT_NONE)
        return thread->wakeups > 0 && thread->wait.timed ? ACTIVITY_POLLING : ACTIVITY_WAITING;
    if ((state == 'T' || state == 't') && !at_our_stop)
        return ACTIVITY_STOPPED;
    if (thread->call.state != CALL_BLOCKED)
        return thread->spinning ? ACTIVITY_SPINNING : ACTIVITY_RUNNING;
    return thread->wakeups > 0 ? ACTIVITY_POLLING : ACTIVITY_IN_CALL;
}

static Sitter *seat(Studio *studio, SeenThread *seen, ThreadRole role)
{
    if (studio->by_index[seen->index])
        return studio->by_index[seen->index];
    const bool live = !seen->process->dumped;
    const char *name = seen->status.name;
    Sitter *sitter = studio->by_index[seen->index] = g_new0(Sitter, 1);
    FindingThread *told =
        finding_add_thread(studio->finding, seen->process->pid, seen->tid, *name ? name : NULL);
    *sitter = (Sitter){seen, told, NULL};
    g_ptr_array_add(studio->sitters, sitter);
    told->role = role;
    told->activity = activity_of(seen);
    told->mode = seen->wait.mode;
    told->timed = seen->wait.timed;
    told->destroys = seen->wait.destroys;
    told->blockers_hold = seen->blockers_hold;
    if (seen->wait.kind == OBJECT_NONE && seen->call.state == CALL_BLOCKED)
        told->call = wait_describe_call(live ? seen->tid : 0, &seen->call);
    if (!studio->scene->stops_are_snapshots && seen->call.state == CALL_BLOCKED)
        told->waited_ms = (g_get_monotonic_time() - seen->since_us) / 1000;
    return sitter;
}

/* A futex wait restarts unnoticed, so those threads can spare a moment for their registers. */
static void fetch_registers(const Studio *studio)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    EACH_POINTER (const Sitter, sitter, studio->sitters) {
        const SeenThread *seen = sitter->seen;
        if (sitter->told->role == ROLE_BYSTANDER || !seen->wait.in_futex || seen->wait.timed ||
            seen->process->dumped || tids->len == THREADS_PAUSED)
            continue;
        g_array_append_val(tids, seen->tid);
        g_ptr_array_add(wanted, sitter->seen);
    }
    GArray *paused = pause_threads(tids);
    EACH (const Paused, thread, paused)
        seen_thread_note_machine(g_ptr_array_index(wanted, thread_index), thread);
    pause_end(paused);
}

static void take_stack(Studio *studio, Sitter *sitter)
{
    const SeenThread *seen = sitter->seen;
    Layout *layout = seen->process->layout;
    const Registers registers =
        seen->machine ? registers_from_machine(seen->machine) : wait_registers(&seen->call);
    if (seen->frames)
        sitter->frames = g_array_ref(seen->frames);
    else if ((seen->machine || seen->call.pc) && !seen->process->foreign)
        sitter->frames = unwind(layout, &registers, UNWIND_DEPTH);
    Namer **namer = &studio->namers[seen->process->index];
    *namer = *namer ? *namer : namer_new(layout);
    if (!sitter->frames)
        return;
    /* The variables of a thread that has run on since are out of date. */
    if (seen->wait.kind != OBJECT_NONE || seen->process->dumped ||
        sitter->told->activity == ACTIVITY_IN_CALL)
        namer_add_thread(*namer, sitter->frames);
    sitter->told->stack = stack_trace(unwind_intern(sitter->frames));
}

/* One object may be seen from several processes. */
static char *key_of(const SeenProcess *process, const Wait *wait)
{
    const Mapping *mapping = target_mapping_at(layout_target(process->layout), wait->address);
    g_autofree char *file = wait_file_name(wait);
    if (file)
        return g_strdup_printf("%d %s", wait->kind, file);
    if (mapping && mapping->shared)
        return g_strdup_printf("%d %lu %lu", wait->kind, (unsigned long)mapping->inode,
                               address_value(wait->address) - address_value(mapping->start) +
                                   mapping->offset);
    return g_strdup_printf("%d %d %p %d", wait->kind, process->pid, (const void *)wait->address,
                           wait->address ? 0 : wait->owner + wait->child);
}

static FindingObject *object_for(Studio *studio, const SeenProcess *process, const Wait *wait)
{
    g_autofree char *key = key_of(process, wait);
    FindingObject *object = g_hash_table_lookup(studio->objects, key);
    if (!object) {
        const Memory *memory = ((const Process *)process->owner)->memory;
        object = finding_add_object(studio->finding, wait->kind, process->pid, wait->address);
        g_hash_table_insert(studio->objects, g_steal_pointer(&key), object);
        object->name = wait->address
                           ? namer_name(studio->namers[process->index], wait->address, wait->kind)
                           : wait_file_name(wait);
        if (!object->name && memory->history)
            object->first_taken =
                stack_trace(order_first_site(memory->history->space, wait->address));
        portray_misuse(studio->finding, memory, object);
    }
    object->variety = wait->variety ? wait->variety : object->variety;
    if (wait->barrier.capacity) {
        object->barrier.capacity = wait->barrier.capacity;
        object->barrier.arrived = wait->barrier.arrived;
        object->barrier.round = wait->barrier.round;
    }
    return object;
}

void portray_misuse(Finding *finding, const Memory *memory, const FindingObject *lock)
{
    static const char *const deeds[] = {
        [MISUSE_FREE_UNLOCK] = "unlocked %s when it was not locked",
        [MISUSE_FOREIGN_UNLOCK] = "unlocked %s while another thread held it",
        [MISUSE_HELD_DESTROY] = "destroyed %s while it was locked",
    };
    const Misused *misused = history_misuse(memory, lock->address);
    if (!misused)
        return;
    g_autofree char *unnamed = g_strdup_printf("the lock at %p", (const void *)lock->address);
    g_autoptr(GString) deed = g_string_new(deeds[misused->kind]);
    g_string_replace(deed, "%s", lock->name ? lock->name : unnamed, 1);
    finding_add_note(finding, stack_trace(misused->stack), "Earlier, thread %d %s", misused->tid,
                     deed->str);
}

/* Returns false if that thread's hold on that object is there already. */
static bool is_new_hold(Studio *studio, const FindingThread *thread, const FindingObject *object)
{
    return g_hash_table_add(studio->holds,
                            g_strdup_printf("%p %p", (const void *)thread, (const void *)object));
}

static void add_known_holds(Studio *studio, const SeenProcess *process, FindingThread *told,
                            const GArray *holds)
{
    EACH (const KnownHold, hold, holds) {
        FindingObject *object =
            object_for(studio, process, &(Wait){hold->kind, .address = hold->lock});
        if (is_new_hold(studio, told, object))
            finding_add_hold(told, object, hold->mode, stack_trace(hold->site));
    }
}

static void add_history(Studio *studio, const Sitter *sitter)
{
    const SeenThread *seen = sitter->seen;
    const Thread *thread = thread_find(process_of(seen)->session, seen->tid);
    if (!thread || sitter->told->role == ROLE_BYSTANDER)
        return;
    g_autoptr(GArray) holds = history_holds(thread, seen->wait.address, seen->call.sp);
    add_known_holds(studio, seen->process, sitter->told, holds);
    sitter->told->created = stack_trace(thread->life->actor->created);
}

static FindingThread *departed_thread(Studio *studio, const SeenProcess *process,
                                      const Departed *departed)
{
    FindingThread *told = g_hash_table_lookup(studio->absent, GINT_TO_POINTER(departed->tid));
    if (told)
        return told;
    told = finding_add_thread(studio->finding, process->pid, departed->tid,
                              *departed->name ? departed->name : NULL);
    told->role = ROLE_BYSTANDER;
    told->activity = ACTIVITY_EXITED;
    g_hash_table_insert(studio->absent, GINT_TO_POINTER(departed->tid), told);
    if (departed->holds)
        add_known_holds(studio, process, told, departed->holds);
    return told;
}

static const Departed *find_departed(const SeenProcess *process, pid_t local_tid)
{
    return process ? history_departed(((const Process *)process->owner)->memory, local_tid) : NULL;
}

static FindingThread *absent_owner(Studio *studio, const SeenThread *waiter)
{
    const pid_t tid = waiter->absent_owner;
    const Departed *departed = find_departed(waiter->process, tid);
    ProcStatus status;
    const bool is_alive = !departed && !waiter->process->dumped &&
                          waiter->tid == waiter->status.local_tid && proc_status(tid, &status) &&
                          status.has_memory;
    const bool in_parent = !departed && !waiter->wait.shared &&
                           (is_alive || find_departed(waiter->process->parent, tid));
    FindingThread *told =
        departed_thread(studio, waiter->process, departed ? departed : &(Departed){.tid = tid});
    if (in_parent || is_alive || (waiter->doubt && waiter->wait.shared))
        told->activity = in_parent ? ACTIVITY_LEFT_AT_FORK : ACTIVITY_OUTSIDE;
    if (in_parent && waiter->process->parent)
        told->pid = waiter->process->parent->pid;
    return told;
}

static void add_blocker(Studio *studio, const Sitter *waiter, FindingThread *blocker,
                        const Sitter *present)
{
    FindingObject *object = waiter->told->object;
    g_ptr_array_add(waiter->told->blockers, blocker);
    waiter->told->blockers_hold |= !present && object->kind != OBJECT_THREAD;
    if (!waiter->told->blockers_hold || !is_new_hold(studio, blocker, object))
        return;
    const Trace *taken = present && present->frames && object->address
                             ? namer_guard_site(studio->namers[present->seen->process->index],
                                                present->frames, object->address)
                             : NULL;
    finding_add_hold(blocker, object, object->kind == OBJECT_RWLOCK ? MODE_WRITE : MODE_EXCLUSIVE,
                     taken);
}

static bool has_used(const Address *barriers, Address barrier)
{
    for (size_t i = 0; i < BARRIERS_REMEMBERED; i++)
        if (barriers[i] == barrier)
            return true;
    return false;
}

static void add_missing(Studio *studio, const SeenProcess *process, FindingObject *barrier,
                        bool past_parties_only)
{
    const Process *owner = process->owner;
    const History *history = owner->memory->history;
    EACH_POINTER (const SeenThread, other, process->threads) {
        const Thread *thread = thread_find(owner->session, other->tid);
        const Sitter *sitter = studio->by_index[other->index];
        const bool was_party = thread && has_used(thread->life->barriers, barrier->address);
        if (sitter && other->wait.address != barrier->address && was_party == past_parties_only)
            g_ptr_array_add(barrier->barrier.missing, sitter->told);
    }
    for (const GList *link = history ? history->departed.head : NULL; link; link = link->next)
        if (has_used(((const Departed *)link->data)->barriers, barrier->address) ==
            past_parties_only)
            g_ptr_array_add(barrier->barrier.missing, departed_thread(studio, process, link->data));
}

/* Those that came in earlier rounds are the likeliest; if they are too few, it could be anyone. */
static void find_missing(Studio *studio, const SeenProcess *process, FindingObject *barrier)
{
    if (!is_new_hold(studio, NULL, barrier))
        return;
    add_missing(studio, process, barrier, true);
    if (barrier->barrier.missing->len + barrier->barrier.arrived <
        MAX(barrier->barrier.capacity, 1))
        add_missing(studio, process, barrier, false);
}

static void add_wait(Studio *studio, const Sitter *sitter)
{
    const SeenThread *seen = sitter->seen;
    if (seen->wait.kind == OBJECT_NONE || waits_for_us(seen))
        return;
    sitter->told->object = object_for(studio, seen->process, &seen->wait);
    EACH_POINTER (const SeenThread, blocker, seen->blockers) {
        const Sitter *present = studio->by_index[blocker->index];
        if (present)
            add_blocker(studio, sitter, present->told, present);
    }
    if (seen->absent_owner)
        add_blocker(studio, sitter, absent_owner(studio, seen), NULL);
    if (seen->wait.kind == OBJECT_BARRIER && !seen->wait.destroys)
        find_missing(studio, seen->process, sitter->told->object);
}

static void add_note_once(Studio *studio, const char *format, const char *reason)
{
    if (!reason || g_ptr_array_find(studio->doubts, reason, NULL))
        return;
    g_ptr_array_add(studio->doubts, (gpointer)reason);
    finding_add_note(studio->finding, NULL, "%s%s", format, reason);
}

static const char *assumption(const SeenThread *thread)
{
    switch (thread->proof.escape) {
    case ESCAPE_UNLOCK:
        return thread->wait.kind == OBJECT_MUTEX
                   ? "no other thread unlocks the mutex for its owner"
                   : "no other thread releases the lock for its owner";
    case ESCAPE_CANCEL:
        return "no other thread cancels the wait";
    case ESCAPE_SIGNAL:
        return "no signal interrupts the wait";
    case ESCAPE_TIMER:
        return "the process's alarm or timer does not end the wait";
    default:
        return NULL;
    }
}

static const char *obstacle(const SeenThread *thread)
{
    if (thread->proof.escape == ESCAPE_HANDLER)
        return thread->process->dumped
                   ? "a core does not show whether a signal handler could end it"
                   : "a signal handler could end it";
    return thread->proof.escape == ESCAPE_RELATIVE
               ? "a related process is still running, and may mean to end it"
               : NULL;
}

static void add_notes(Studio *studio, const Sitter *sitter)
{
    const SeenThread *seen = sitter->seen;
    const bool proven = studio->finding->kind == FINDING_DEADLOCK;
    if (seen->process->dumped && seen->call.state == CALL_BLOCKED &&
        (seen->call.number == SYS_wait4 || seen->call.number == SYS_waitid))
        add_note_once(studio, "A core holds one process: ",
                      "dump the child that it waits for too, or use -p on the live parent");
    if (sitter->told->role == ROLE_BYSTANDER)
        return;
    if (proven)
        add_note_once(studio, "This assumes that ", assumption(seen));
    else
        add_note_once(
            studio, "The wait is not proven endless: ", seen->doubt ? seen->doubt : obstacle(seen));
    if (!proven && wait_is_for_lock(&seen->wait) && !seen->wait.destroys &&
        seen->wait.kind != OBJECT_BARRIER && sitter->told->blockers->len == 0)
        add_note_once(studio, "The owner is unknown: ",
                      process_of(seen)->memory->probes
                          ? "this kind of lock does not record it"
                          : "this kind of lock does not record it, and no probes saw it taken");
}

static void add_processes(const Studio *studio)
{
    g_autofree bool *shown = g_new0(bool, studio->scene->processes->len);
    EACH_POINTER (const Sitter, sitter, studio->sitters)
        for (const SeenProcess *process = sitter->seen->process; process && !shown[process->index];
             process = process->parent)
            shown[process->index] = true;
    EACH_POINTER (const SeenProcess, process, studio->scene->processes) {
        Memory *memory = ((const Process *)process->owner)->memory;
        if (!shown[process_index])
            continue;
        memory_describe(memory);
        finding_add_process(studio->finding, process->pid,
                            process->parent ? process->parent->pid : 0, memory->name,
                            memory->command_line);
    }
}

static void free_sitter(void *data)
{
    g_clear_pointer(&((Sitter *)data)->frames, g_array_unref);
    g_free(data);
}

static pid_t headline_pid(const Scene *scene, const Cast *cast)
{
    const SeenProcess *chosen = scene->processes->len ? scene->processes->pdata[0] : NULL;
    for (guint i = cast->causes->len; i-- > 0;) {
        const SeenThread *cause = g_ptr_array_index(cast->causes, i);
        if (cause->wait.kind != OBJECT_CHILD)
            chosen = cause->process;
    }
    return chosen ? chosen->pid : 0;
}

Finding *portray(const Scene *scene, FindingKind kind, const Cast *cast)
{
    g_autoptr(GPtrArray) sitters = g_ptr_array_new_with_free_func(free_sitter);
    g_autoptr(GPtrArray) doubts = g_ptr_array_new();
    g_autofree Sitter **by_index = g_new0(Sitter *, scene->threads->len);
    g_autofree Namer **namers = g_new0(Namer *, scene->processes->len);
    g_autoptr(GHashTable) objects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) holds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) absent = g_hash_table_new(NULL, NULL);
    Studio studio = {scene,   finding_new(kind, headline_pid(scene, cast)),
                     sitters, by_index,
                     namers,  objects,
                     absent,  holds,
                     doubts};
    EACH_POINTER (SeenThread, thread, cast->causes)
        seat(&studio, thread, ROLE_CAUSE);
    EACH_POINTER (SeenThread, thread, cast->behind)
        seat(&studio, thread, ROLE_BEHIND);
    EACH_POINTER (SeenThread, thread, cast->bystanders)
        seat(&studio, thread, ROLE_BYSTANDER);
    fetch_registers(&studio);
    EACH_POINTER (Sitter, sitter, sitters)
        take_stack(&studio, sitter);
    EACH_POINTER (const Sitter, sitter, sitters)
        add_history(&studio, sitter);
    EACH_POINTER (const Sitter, sitter, sitters) {
        add_wait(&studio, sitter);
        add_notes(&studio, sitter);
    }
    add_processes(&studio);
    for (guint i = 0; i < scene->processes->len; i++)
        g_clear_pointer(&namers[i], namer_free);
    return studio.finding;
}
