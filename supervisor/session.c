#include "supervisor/session.h"

#include "base/each.h"
#include "checkers/prediction.h"
#include "checkers/races.h"
#include "history/history.h"
#include "tracee/live.h"

#include <unistd.h>

Session *session_new(const Options *options, Report *report, Steering *steering)
{
    Session *session = g_new(Session, 1);
    *session = (Session){
        .options = options,
        .report = report,
        .processes = g_hash_table_new(NULL, NULL),
        .threads = g_hash_table_new(NULL, NULL),
        .early_stops = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .sentries = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .outside_pipes = g_ptr_array_new(),
        .shared_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                              (GDestroyNotify)lock_namespace_release),
        .last_spaces = g_ptr_array_new_with_free_func((GDestroyNotify)lock_namespace_release),
        .steering = steering,
        .deadline_us =
            options->timeout_us ? g_get_monotonic_time() + options->timeout_us : INT64_MAX,
    };
    session->predictions = predictions_new(session);
    session->order = order_new(&(OrderSettings){steering ? CYCLES_NONE : options->cycles,
                                                report_has_suppressions(report), predictions_offer,
                                                session->predictions});
    session->races = options->race_variables && !steering ? races_new(session) : NULL;
    return session;
}

void session_free(Session *session)
{
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    EACH_POINTER (Process, process, processes)
        process_free(process);
    predictions_free(session->predictions);
    g_clear_pointer(&session->races, races_free);
    g_ptr_array_unref(session->last_spaces);
    g_hash_table_unref(session->shared_files);
    order_free(session->order);
    g_hash_table_unref(session->processes);
    g_hash_table_unref(session->threads);
    g_hash_table_unref(session->early_stops);
    g_hash_table_unref(session->sentries);
    g_ptr_array_unref(session->outside_pipes);
    error_free(session->failure);
    g_free(session);
}

void session_note_prediction(Session *session)
{
    session->predicted = true;
    if (session->options->halt_on_error && !session->over) {
        session->over = true;
        session->to_be_killed = session->launched;
    }
}

AddressSpace *memory_new(Session *session, pid_t pid, Target *target)
{
    AddressSpace *memory = g_rc_box_new0(AddressSpace);
    *memory = (AddressSpace){session, pid, .target = target, .layout = layout_new(target),
                             .command_line = g_strdup("")};
    return memory;
}

AddressSpace *space_ref(AddressSpace *memory)
{
    return g_rc_box_acquire(memory);
}

static void clear_memory(void *data)
{
    const AddressSpace *memory = data;
    if (memory->snapshots)
        g_hash_table_unref(memory->snapshots);
    layout_free(memory->layout);
    if (memory->target->live)
        target_free(memory->target);
    g_free(memory->command_line);
}

void space_unref(AddressSpace *memory)
{
    g_rc_box_release_full(memory, clear_memory);
}

void space_read_name(AddressSpace *memory)
{
    if (memory->processes == 0 || !memory->target->live)
        return;
    g_autofree char *command_line = proc_command_line(memory->pid);
    proc_thread_name(memory->pid, memory->name);
    if (*command_line) {
        g_free(memory->command_line);
        memory->command_line = g_steal_pointer(&command_line);
    }
}

void memory_drop_probes(AddressSpace *memory)
{
    if (memory->probes)
        reader_drain(memory->probes->channel->arena);
    g_clear_pointer(&memory->probes, probes_free);
    g_clear_pointer(&memory->history, history_free);
    g_clear_pointer(&memory->race, race_watch_free);
}

/* Without a pid, a program that is run a thousand times is mentioned once. */
void space_remark_blind(AddressSpace *memory, const char *what)
{
    space_read_name(memory);
    report_remark(memory->session->report, REMARK_BLIND, "%s: %s", memory->name, what);
}

Process *process_new(Session *session, pid_t pid, pid_t parent, AddressSpace *memory)
{
    Process *process = process_find(session, pid);
    if (process)
        process_free(process);
    process = g_new(Process, 1);
    *process = (Process){session,
                         pid,
                         parent,
                         ++session->births,
                         .timers = timers_new(),
                         .threads = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(session->processes, GINT_TO_POINTER(pid), process);
    process_replace_memory(process, memory);
    return process;
}

Process *process_find(const Session *session, pid_t pid)
{
    return g_hash_table_lookup(session->processes, GINT_TO_POINTER(pid));
}

static void leave_memory(Process *process)
{
    AddressSpace *memory = process->memory;
    g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);
    for (const GList *link = threads; link; link = link->next)
        thread_free(link->data, NULL);
    g_clear_pointer(&process->sample, process_sample_free);
    if (!memory)
        return;
    if (--memory->processes == 0) {
        if (memory->target->live)
            live_target_end(memory->target);
        memory_drop_probes(memory);
    }
    g_clear_pointer(&process->memory, space_unref);
}

void process_replace_memory(Process *process, AddressSpace *memory)
{
    leave_memory(process);
    process->memory = memory;
    memory->processes++;
    process->sample = process_sample_new(process->pid, memory->layout, process);
}

/* A process that has int3s or watchpoints cannot live without us. Nor does the command itself, as
 * whoever kills dlwatch means to kill it; other descendants survive, as they would natively. */
void process_set_trace_options(Process *process, pid_t stopped_tid)
{
    const Session *session = process->session;
    const AddressSpace *memory = process->memory;
    const bool dies_with_us =
        session->launched && (process->pid == session->root || memory->race ||
                              (memory->probes && probes_use_traps(memory->probes)));
    const unsigned options = FOLLOW_TREE | (dies_with_us ? PTRACE_O_EXITKILL : 0);
    if (options != process->trace_options)
        trace_request(PTRACE_SETOPTIONS, stopped_tid, options);
    process->trace_options = options;
    if (memory->probes && memory->pid == process->pid)
        memory->probes->channel->injector.trace_options = options;
}

void process_free(Process *process)
{
    leave_memory(process);
    g_hash_table_remove(process->session->processes, GINT_TO_POINTER(process->pid));
    g_hash_table_unref(process->threads);
    timers_free(process->timers);
    g_free(process);
}

static gint compare_births(gconstpointer a, gconstpointer b)
{
    return (*(Process *const *)a)->birth < (*(Process *const *)b)->birth ? -1 : 1;
}

GPtrArray *processes_in_order(const Session *session)
{
    GPtrArray *processes = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, session->processes);
    for (gpointer process; g_hash_table_iter_next(&each, NULL, &process);)
        g_ptr_array_add(processes, process);
    g_ptr_array_sort(processes, compare_births);
    return processes;
}

static void discover_children(Process *process, GPtrArray *found)
{
    Session *session = process->session;
    g_autoptr(GArray) tids = proc_numbers("%d/task", process->pid);
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
    EACH (const int, tid, tids)
        proc_children(*tid, children);
    EACH (const pid_t, pid, children) {
        if (process_find(session, *pid) || *pid == getpid())
            continue;
        Process *child = process_new(session, *pid, process->pid,
                                     memory_new(session, *pid, live_target_new(*pid)));
        child->start_time = proc_start_time(*pid);
        g_ptr_array_add(found, child);
    }
}

void processes_discover(Session *session, bool only_if_active)
{
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    EACH_POINTER (Process, process, processes) {
        if (process->trace_state != TRACE_NONE || !process->memory->target->live ||
            (only_if_active && process->sample->cpu_time &&
             process->sample->cpu_time == proc_cpu_time(process->pid)))
            continue;
        if (proc_start_time(process->pid) == process->start_time)
            discover_children(process, processes);
        else
            process_free(process);
    }
}

Thread *thread_new(Process *process, pid_t tid, Thread *creator)
{
    Thread *thread = g_new(Thread, 1);
    *thread = (Thread){.tid = tid, .process = process};
    thread->history = life_new(thread, creator ? creator->history : NULL);
    g_hash_table_add(process->threads, thread);
    g_hash_table_insert(process->session->threads, GINT_TO_POINTER(tid), thread);
    process->attached++;
    process->sample->has_all_threads = false;
    return thread;
}

Thread *thread_find(const Session *session, pid_t tid)
{
    return g_hash_table_lookup(session->threads, GINT_TO_POINTER(tid));
}

pid_t thread_local_id(const Thread *relative, pid_t tid)
{
    ProcStatus status;
    const bool same_namespace =
        relative && relative->track && track_state(relative->track)->tid == (uint32_t)relative->tid;
    return same_namespace || !proc_status(tid, &status) ? tid : status.local_tid;
}

void thread_start_track(Thread *thread, uint64_t thread_pointer, pid_t local_tid)
{
    AddressSpace *memory = thread->process->memory;
    thread->track = track_new(memory->probes->channel, thread_pointer, local_tid, thread);
    if (thread->track)
        history_add_thread(thread);
    else
        space_remark_blind(
            memory, "there is no room to record all its threads, so lock orders may be missed");
}

void thread_free(Thread *thread, const char *name)
{
    Session *session = thread->process->session;
    if (thread->track)
        reader_drain(thread->track->channel->arena);
    life_end(thread, name);
    g_clear_pointer(&thread->track, track_free);
    Thread *borrower = thread_find(session, thread->vfork_child);
    if (borrower)
        borrower->lender = NULL;
    if (thread->lender)
        thread->lender->vfork_child = 0;
    thread->process->attached -= !thread->detached;
    thread->process->sample->has_all_threads = false;
    g_hash_table_remove(thread->process->threads, thread);
    if (thread_find(session, thread->tid) == thread)
        g_hash_table_remove(session->threads, GINT_TO_POINTER(thread->tid));
    g_free(thread);
}
