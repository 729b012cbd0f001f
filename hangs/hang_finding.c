#include "hangs/hang_finding.h"

#include "base/each.h"
#include "hangs/dry_owners.h"
#include "hangs/outside_waits.h"
#include "report/frames.h"
#include "runtimes/runtime.h"
#include "symbolize/names/names.h"
#include "symbolize/unwind/stacks.h"
#include "tracee/lock_key.h"
#include "tracee/syscalls.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Past this many, the stack pointer and pc have to do: the same frames, with fewer names. */
enum { THREADS_PAUSED = 64 };

/* One thread of the finding. */
typedef struct {
    ThreadSample *sample;
    FindingThread *entry;
    GArray *frames;
    bool is_in_interpreter; /* Python's, whose own variables would name nothing of the program's */
} ShownThread;

typedef struct {
    const TreeSample *tree;
    Finding *finding;
    GPtrArray *shown_threads;
    ShownThread **by_index;
    Namer **namers;      /* for each process */
    GHashTable *objects; /* by a description of where they are */
    GHashTable *absent;  /* tid -> FindingThread */
    GHashTable *holds;   /* "thread object" for each hold that has been added */
    GPtrArray *doubts;
} FindingBuilder;

/* The recorder, which lies in no file, sleeps briefly while it waits for our reply. */
static bool waits_for_us(const ThreadSample *thread)
{
    return thread->wait.kind == OBJECT_FUTEX && thread->wait.timed && thread->wait.shared &&
           thread->process->space->probes &&
           !layout_locate(thread->process->layout, thread->call.pc).module;
}

static Activity activity_of(const ThreadSample *thread)
{
    if (waits_for_us(thread))
        return ACTIVITY_RUNNING;
    const char state = thread->status.state;
    const bool at_our_stop = state == 't' && thread->status.tracer == getpid();
    if (thread->retry.loop.kind && thread->wait.timed && !thread->wait.in_futex)
        return thread->spinning ? ACTIVITY_SPINNING : ACTIVITY_POLLING;
    if (thread->wait.kind != OBJECT_NONE)
        return thread->wakeups > 0 && thread->wait.timed ? ACTIVITY_POLLING : ACTIVITY_WAITING;
    if ((state == 'T' || state == 't') && !at_our_stop)
        return ACTIVITY_STOPPED;
    if (thread->call.state != CALL_BLOCKED)
        return thread->spinning ? ACTIVITY_SPINNING : ACTIVITY_RUNNING;
    /* A long transfer wakes each time that there is room. */
    const Syscall *known = syscall_in(&thread->call);
    const bool transfers = known && known->flags & MAY_WRITE_SHORT;
    return thread->wakeups > 0 && !transfers ? ACTIVITY_POLLING : ACTIVITY_IN_CALL;
}

static void show_thread(FindingBuilder *builder, ThreadSample *sample, ThreadRole role)
{
    if (builder->by_index[sample->index])
        return;
    const bool live = !sample->process->dumped;
    Python *python = process_sample_python(sample->process);
    g_autofree char *in_python =
        python ? python_thread_name(python, thread_sample_local_id(sample)) : NULL;
    const char *name = in_python ?: sample->status.name;
    ShownThread *shown = builder->by_index[sample->index] = g_new0(ShownThread, 1);
    FindingThread *entry = finding_add_thread(builder->finding, sample->process->pid, sample->tid,
                                              *name ? name : NULL);
    *shown = (ShownThread){sample, entry, NULL, false};
    g_ptr_array_add(builder->shown_threads, shown);
    entry->role = role;
    entry->activity = activity_of(sample);
    entry->mode = sample->wait.mode;
    entry->timed = sample->wait.timed;
    entry->destroys = sample->wait.destroys;
    entry->blockers_hold = sample->conclusion->blockers_hold;
    entry->is_in_fork =
        live && python && role == ROLE_CAUSE && proc_is_fork_without_exec(entry->pid);
    if ((sample->wait.kind == OBJECT_NONE || sample->wait.kind == OBJECT_SOCKET) &&
        sample->call.state == CALL_BLOCKED)
        entry->call = wait_describe_call(live ? sample->tid : 0, &sample->call);
    if (!builder->tree->is_single_check && sample->call.state == CALL_BLOCKED)
        entry->waited_ms = (g_get_monotonic_time() - sample->since_us) / 1000;
}

/* A futex wait restarts unnoticed, so those threads can spare a moment for their registers. */
static void fetch_registers(const FindingBuilder *builder)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    EACH_POINTER (const ShownThread, shown, builder->shown_threads) {
        const ThreadSample *sample = shown->sample;
        const bool is_wanted = shown->entry->role != ROLE_BYSTANDER && sample->wait.in_futex &&
                               !sample->wait.timed && !sample->wait.python.is_decoded;
        if (sample->process->dumped || tids->len == THREADS_PAUSED ||
            !(is_wanted || thread_sample_needs_link_register(sample)))
            continue;
        g_array_append_val(tids, sample->tid);
        g_ptr_array_add(wanted, shown->sample);
    }
    GArray *paused = pause_threads(tids);
    EACH (const Paused, thread, paused)
        thread_sample_note_machine(g_ptr_array_index(wanted, thread_index), thread);
    pause_end(paused);
    if (!builder->tree->is_single_check)
        threads_await_return(tids);
}

static void take_stack(FindingBuilder *builder, ShownThread *shown)
{
    const ThreadSample *sample = shown->sample;
    Layout *layout = sample->process->layout;
    const Registers registers = sample->machine ? registers_from_machine(sample->machine)
                                                : proc_call_registers(&sample->call);
    if (sample->frames)
        shown->frames = g_array_ref(sample->frames);
    else if ((sample->machine || sample->call.pc) && !sample->process->space->foreign)
        shown->frames = unwind(layout, &registers, UNWIND_DEPTH);
    Namer **namer = &builder->namers[sample->process->index];
    *namer = *namer ? *namer : namer_new(layout);
    if (!shown->frames)
        return;
    /* The variables of a thread that has run on since are out of date. */
    Python *python = sample->process->python;
    shown->is_in_interpreter = python && python_made_call(python, shown->frames);
    if (sample->wait.kind != OBJECT_NONE || sample->process->dumped ||
        shown->entry->activity == ACTIVITY_IN_CALL)
        namer_add_thread(*namer, shown->frames);
    shown->entry->stack = thread_sample_trace(sample, shown->frames);
}

/* One object may be seen from several processes. */
static char *key_of(const ProcessSample *process, const Wait *wait)
{
    g_autofree char *file = wait_file_name(wait);
    if (file)
        return g_strdup_printf("%d %s", wait->kind, file);
    const LockKey key = lock_key(process->space->target, wait->address);
    /* An absl::Mutex is either, depending on who holds it. */
    const ObjectKind kind = wait->kind == OBJECT_RWLOCK ? OBJECT_MUTEX : wait->kind;
    return g_strdup_printf("%d %p %lu %lu %d", kind, (const void *)key.owner,
                           (unsigned long)key.inode, key.offset,
                           wait->address ? 0 : wait->owner + wait->child);
}

static const Trace *recorded_trace(const ProcessSample *process, StackId stack)
{
    const bool is_python = process->python && !python_refusal(process->python);
    return stack_trace(is_python ? python_cut_stack(process->python, stack) : stack);
}

static char *name_of(const FindingBuilder *builder, const ProcessSample *process, const Wait *wait,
                     bool is_interpreters)
{
    if (!wait->address)
        return wait_file_name(wait);
    if (process->python && (wait->python.is_decoded || is_interpreters))
        return wait->python.is_decoded ? python_object_name(process->python, wait) : NULL;
    Namer *namer = builder->namers[process->index];
    char *name = namer_name(namer, wait->address, wait->kind);
    return name || !wait->is_opaque ? name : namer_name_own_lock(namer, wait->address);
}

static FindingObject *object_for(FindingBuilder *builder, const ProcessSample *process,
                                 const Wait *wait, bool is_interpreters)
{
    g_autofree char *key = key_of(process, wait);
    FindingObject *object = g_hash_table_lookup(builder->objects, key);
    if (!object) {
        const AddressSpace *space = process->space;
        object = finding_add_object(builder->finding, wait->kind, process->pid, wait->address);
        g_hash_table_insert(builder->objects, g_steal_pointer(&key), object);
        object->name = name_of(builder, process, wait, is_interpreters);
        if (!object->name)
            object->first_taken = stack_trace(history_first_site(space->history, wait->address));
        finding_note_misuse(builder->finding, space, object);
    }
    object->variety = wait->variety ? wait->variety : object->variety;
    if (wait->barrier.capacity) {
        object->barrier.capacity = wait->barrier.capacity;
        object->barrier.arrived = wait->barrier.arrived;
        object->barrier.round = wait->barrier.round;
    }
    return object;
}

void finding_note_misuse(Finding *finding, const AddressSpace *space, const FindingObject *lock)
{
    static const char *const misuses[] = {
        [MISUSE_FREE_UNLOCK] = "unlocked %s when it was not locked",
        [MISUSE_FOREIGN_UNLOCK] = "unlocked %s while another thread held it",
        [MISUSE_HELD_DESTROY] = "destroyed %s while it was locked",
    };
    const MisuseRecord *misused = history_misuse(space->history, lock->address);
    if (!misused)
        return;
    g_autofree char *unnamed = g_strdup_printf("the lock at %p", (const void *)lock->address);
    g_autoptr(GString) what = g_string_new(misuses[misused->kind]);
    g_string_replace(what, "%s", lock->name ? lock->name : unnamed, 1);
    finding_add_note(finding, stack_trace(misused->stack), "Earlier, thread %d %s", misused->tid,
                     what->str);
}

/* Returns false if that thread's hold on that object is there already. */
static bool is_new_hold(FindingBuilder *builder, const FindingThread *thread,
                        const FindingObject *object)
{
    return g_hash_table_add(builder->holds,
                            g_strdup_printf("%p %p", (const void *)thread, (const void *)object));
}

static void add_known_holds(FindingBuilder *builder, const ProcessSample *process,
                            FindingThread *entry, const GArray *holds)
{
    EACH (const Hold, hold, holds) {
        const Wait wait = {hold->kind, .address = hold->lock,
                           .variety = lock_variety(hold->tag, hold->site),
                           .is_opaque = tag_is_declared(hold->tag)};
        FindingObject *object = object_for(builder, process, &wait, false);
        if (is_new_hold(builder, entry, object))
            finding_add_hold(entry, object, hold->mode, recorded_trace(process, hold->site));
    }
}

static void add_history(FindingBuilder *builder, const ShownThread *shown)
{
    const ThreadSample *sample = shown->sample;
    const Thread *thread = tree_thread(builder->tree->run->tree, sample->tid);
    if (!thread || shown->entry->role == ROLE_BYSTANDER)
        return;
    g_autoptr(GArray) holds =
        probes_holds(thread->probes, (HoldFilter){NULL, sample->wait.address, sample->call.sp});
    add_known_holds(builder, sample->process, shown->entry, holds);
    shown->entry->created = recorded_trace(sample->process, thread->history->identity->created);
}

static FindingThread *ended_thread(FindingBuilder *builder, const ProcessSample *process,
                                   const EndedThread *ended)
{
    FindingThread *entry = g_hash_table_lookup(builder->absent, GINT_TO_POINTER(ended->tid));
    if (entry)
        return entry;
    entry = finding_add_thread(builder->finding, process->pid, ended->tid,
                               *ended->name ? ended->name : NULL);
    entry->role = ROLE_BYSTANDER;
    entry->activity = ACTIVITY_EXITED;
    g_hash_table_insert(builder->absent, GINT_TO_POINTER(ended->tid), entry);
    if (ended->holds)
        add_known_holds(builder, process, entry, ended->holds);
    return entry;
}

static const EndedThread *find_ended(const ProcessSample *process, pid_t local_tid)
{
    return process ? history_ended_thread(process->space->history, local_tid) : NULL;
}

static FindingThread *unknown_owner(const FindingBuilder *builder, const ThreadSample *waiter)
{
    FindingThread *entry = finding_add_thread(builder->finding, waiter->process->pid, 0, NULL);
    entry->role = ROLE_BYSTANDER;
    entry->activity = builder->by_index[waiter->index]->entry->is_in_fork ? ACTIVITY_LEFT_AT_FORK
                                                                          : ACTIVITY_EXITED;
    if (entry->activity == ACTIVITY_LEFT_AT_FORK && waiter->process->parent)
        entry->pid = waiter->process->parent->pid;
    return entry;
}

static FindingThread *absent_owner(FindingBuilder *builder, const ThreadSample *waiter)
{
    const pid_t tid = waiter->conclusion->absent_owner;
    if (tid == UNKNOWN_OWNER)
        return unknown_owner(builder, waiter);
    const EndedThread *ended = find_ended(waiter->process, tid);
    ProcStatus status;
    const bool is_alive = !ended && !waiter->process->dumped &&
                          waiter->tid == waiter->status.local_tid && proc_status(tid, &status) &&
                          status.has_memory;
    const bool in_parent =
        !ended && !waiter->wait.shared && (is_alive || find_ended(waiter->process->parent, tid));
    FindingThread *entry =
        ended_thread(builder, waiter->process, ended ? ended : &(EndedThread){.tid = tid});
    if (in_parent || is_alive || (waiter->conclusion->doubt && waiter->wait.shared))
        entry->activity = in_parent ? ACTIVITY_LEFT_AT_FORK : ACTIVITY_OUTSIDE;
    if (in_parent && waiter->process->parent)
        entry->pid = waiter->process->parent->pid;
    return entry;
}

static const Trace *where_taken(const FindingBuilder *builder, const ThreadSample *waiter,
                                const ShownThread *holder, const FindingObject *lock)
{
    const ProcessSample *process = holder->sample->process;
    if (waiter->wait.python.is_decoded)
        return python_hold_trace(process->python, thread_sample_local_id(holder->sample),
                                 lock->address);
    return holder->frames && lock->address
               ? namer_guard_site(builder->namers[process->index], holder->frames, lock->address)
               : NULL;
}

static void add_blocker(FindingBuilder *builder, const ShownThread *waiter, FindingThread *blocker,
                        const ShownThread *present)
{
    FindingObject *object = waiter->entry->object;
    g_ptr_array_add(waiter->entry->blockers, blocker);
    waiter->entry->blockers_hold |= !present && object->kind != OBJECT_THREAD;
    if (!waiter->entry->blockers_hold || !is_new_hold(builder, blocker, object))
        return;
    const Trace *taken = present ? where_taken(builder, waiter->sample, present, object) : NULL;
    const DryHold *dry = present ? dry_owners_hold(present->sample, object->address) : NULL;
    const LockMode mode = object->kind == OBJECT_RWLOCK ? MODE_WRITE : MODE_EXCLUSIVE;
    finding_add_hold(blocker, object, dry ? dry->mode : mode, taken);
    if (dry)
        g_array_index(blocker->holds, FindingHold, blocker->holds->len - 1).held_in =
            stack_trace(dry->frames);
}

static bool has_used(const Address *barriers, Address barrier)
{
    for (size_t i = 0; i < BARRIERS_REMEMBERED; i++)
        if (barriers[i] == barrier)
            return true;
    return false;
}

static void add_missing(FindingBuilder *builder, const ProcessSample *process,
                        FindingObject *barrier, bool past_parties_only)
{
    EACH_POINTER (const ThreadSample, other, process->threads) {
        const Thread *thread = tree_thread(builder->tree->run->tree, other->tid);
        const ShownThread *shown = builder->by_index[other->index];
        const bool was_party = thread && has_used(thread->history->barriers, barrier->address);
        if (shown && other->wait.address != barrier->address && was_party == past_parties_only)
            g_ptr_array_add(barrier->barrier.missing, shown->entry);
    }
    for (const GList *link = history_ended_threads(process->space->history); link;
         link = link->next)
        if (has_used(((const EndedThread *)link->data)->barriers, barrier->address) ==
            past_parties_only)
            g_ptr_array_add(barrier->barrier.missing, ended_thread(builder, process, link->data));
}

/* Those that came in earlier rounds are the likeliest; if they are too few, it could be anyone. */
static void find_missing(FindingBuilder *builder, const ProcessSample *process,
                         FindingObject *barrier)
{
    if (!is_new_hold(builder, NULL, barrier))
        return;
    add_missing(builder, process, barrier, true);
    if (barrier->barrier.missing->len + barrier->barrier.arrived <
        MAX(barrier->barrier.capacity, 1))
        add_missing(builder, process, barrier, false);
}

static void add_wait(FindingBuilder *builder, const ShownThread *shown)
{
    const ThreadSample *sample = shown->sample;
    if (sample->wait.kind == OBJECT_NONE || waits_for_us(sample))
        return;
    shown->entry->object =
        object_for(builder, sample->process, &sample->wait, shown->is_in_interpreter);
    EACH_POINTER (const ThreadSample, blocker, sample->conclusion->blockers) {
        const ShownThread *present = builder->by_index[blocker->index];
        if (present)
            add_blocker(builder, shown, present->entry, present);
    }
    if (sample->conclusion->absent_owner)
        add_blocker(builder, shown, absent_owner(builder, sample), NULL);
    if (sample->wait.kind == OBJECT_BARRIER && !sample->wait.destroys)
        find_missing(builder, sample->process, shown->entry->object);
}

static void add_note_once(FindingBuilder *builder, const char *prefix, const char *reason)
{
    if (!reason || g_ptr_array_find(builder->doubts, reason, NULL))
        return;
    g_ptr_array_add(builder->doubts, (gpointer)reason);
    finding_add_note(builder->finding, NULL, "%s%s", prefix, reason);
}

static const char *assumption(const ThreadSample *thread)
{
    switch (thread->conclusion->proof.escape) {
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

static const char *obstacle(const ThreadSample *thread)
{
    if (thread->conclusion->proof.escape == ESCAPE_HANDLER)
        return thread->process->dumped
                   ? "a core does not show whether a signal handler could end it"
                   : "a signal handler could end it";
    return thread->conclusion->proof.escape == ESCAPE_RELATIVE
               ? "a related process is still running, and may mean to end it"
               : NULL;
}

static void add_python_notes(FindingBuilder *builder, const ShownThread *shown)
{
    const Frame *test = trace_running_test(shown->entry->stack);
    if (test)
        finding_add_note(builder->finding, NULL, "The test that was running is %s (%s:%d)",
                         test->function, path_last_part(test->file), test->line);
    add_note_once(builder, "", python_refusal(shown->sample->process->python));
    if (shown->sample->wait.python.likely_owner && shown->entry->role != ROLE_BYSTANDER)
        add_note_once(builder, "A Lock records no owner, and only a `with` statement shows one. ",
                      "Where a lock was taken by acquire(), the thread shown is the only one that "
                      "is in a function that could have done so");
}

static void add_notes(FindingBuilder *builder, const ShownThread *shown)
{
    const ThreadSample *sample = shown->sample;
    const bool proven = builder->finding->kind == FINDING_DEADLOCK;
    if (sample->process->dumped && sample->call.state == CALL_BLOCKED &&
        (sample->call.number == SYS_wait4 || sample->call.number == SYS_waitid))
        add_note_once(builder, "A core holds one process: ",
                      "dump the child that it waits for too, or use -p on the live parent");
    if (sample->process->python)
        add_python_notes(builder, shown);
    if (shown->entry->role == ROLE_BYSTANDER)
        return;
    if (proven)
        add_note_once(builder, "This assumes that ", assumption(sample));
    else
        add_note_once(builder, "The wait is not proven endless: ",
                      sample->conclusion->doubt ?: obstacle(sample));
    if (!proven && wait_is_for_lock(&sample->wait) && !sample->wait.destroys &&
        sample->wait.kind != OBJECT_BARRIER && sample->wait.kind != OBJECT_FILE_LOCK &&
        shown->entry->blockers->len == 0)
        add_note_once(
            builder, "The owner is unknown: ",
            sample->wait.python.is_decoded
                ? "a Lock does not record it, and no thread holds this one by a `with` statement"
            : sample->process->space->probes
                ? "this kind of lock does not record it"
                : "this kind of lock does not record it, and no probes saw it taken");
}

static void add_processes(const FindingBuilder *builder)
{
    g_autofree bool *listed = g_new0(bool, builder->tree->processes->len);
    EACH_POINTER (const ShownThread, shown, builder->shown_threads)
        for (const ProcessSample *process = shown->sample->process;
             process && !listed[process->index]; process = process->parent)
            listed[process->index] = true;
    EACH_POINTER (const ProcessSample, process, builder->tree->processes) {
        AddressSpace *space = process->space;
        if (!listed[process_index])
            continue;
        space_read_name(space);
        finding_add_process(builder->finding, process->pid,
                            process->parent ? process->parent->pid : 0, space->name,
                            space->command_line);
    }
}

static void free_shown(void *data)
{
    g_clear_pointer(&((ShownThread *)data)->frames, g_array_unref);
    g_free(data);
}

static pid_t headline_pid(const TreeSample *tree, const GArray *roles)
{
    EACH (const RoleAssignment, assigned, roles)
        if (assigned->role == ROLE_CAUSE && assigned->thread->wait.kind != OBJECT_CHILD)
            return assigned->thread->process->pid;
    return tree->processes->len ? ((const ProcessSample *)tree->processes->pdata[0])->pid : 0;
}

Finding *hang_finding_new(const TreeSample *tree, FindingKind kind, const GArray *roles)
{
    g_autoptr(GPtrArray) shown_threads = g_ptr_array_new_with_free_func(free_shown);
    g_autoptr(GPtrArray) doubts = g_ptr_array_new();
    g_autofree ShownThread **by_index = g_new0(ShownThread *, tree->threads->len);
    g_autofree Namer **namers = g_new0(Namer *, tree->processes->len);
    g_autoptr(GHashTable) objects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) holds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) absent = g_hash_table_new(NULL, NULL);
    FindingBuilder builder = {tree,          finding_new(kind, headline_pid(tree, roles)),
                              shown_threads, by_index,
                              namers,        objects,
                              absent,        holds,
                              doubts};
    for (ThreadRole role = ROLE_CAUSE; role <= ROLE_BYSTANDER; role++)
        EACH (const RoleAssignment, assigned, roles)
            if (assigned->role == role)
                show_thread(&builder, assigned->thread, role);
    fetch_registers(&builder);
    EACH_POINTER (ShownThread, shown, shown_threads)
        take_stack(&builder, shown);
    EACH_POINTER (const ShownThread, shown, shown_threads)
        add_history(&builder, shown);
    EACH_POINTER (const ShownThread, shown, shown_threads) {
        add_wait(&builder, shown);
        add_notes(&builder, shown);
    }
    add_processes(&builder);
    outside_waits_explain(tree, builder.finding);
    for (guint i = 0; i < tree->processes->len; i++)
        g_clear_pointer(&namers[i], namer_free);
    return builder.finding;
}
