#include "run/process_tree.h"

#include "base/each.h"
#include "symbolize/unwind/stacks.h"
#include "tracee/live.h"

#include <unistd.h>

ProcessTree *tree_new(History *history, TreeListener listener)
{
    const ProcessTree tree = {history, listener, .processes = g_hash_table_new(NULL, NULL),
                              .threads = g_hash_table_new(NULL, NULL),
                              .outside_pipes = g_ptr_array_new()};
    return g_memdup2(&tree, sizeof tree);
}

void tree_free(ProcessTree *tree)
{
    g_autoptr(GPtrArray) processes = tree_in_order(tree);
    EACH_POINTER (Process, process, processes)
        process_end(process);
    g_hash_table_unref(tree->processes);
    g_hash_table_unref(tree->threads);
    g_ptr_array_unref(tree->outside_pipes);
    g_free(tree);
}

Process *tree_process(const ProcessTree *tree, pid_t pid)
{
    return g_hash_table_lookup(tree->processes, GINT_TO_POINTER(pid));
}

Thread *tree_thread(const ProcessTree *tree, pid_t tid)
{
    return g_hash_table_lookup(tree->threads, GINT_TO_POINTER(tid));
}

static gint compare_births(gconstpointer a, gconstpointer b)
{
    return (*(Process *const *)a)->birth < (*(Process *const *)b)->birth ? -1 : 1;
}

GPtrArray *tree_in_order(const ProcessTree *tree)
{
    GPtrArray *processes = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, tree->processes);
    for (gpointer process; g_hash_table_iter_next(&each, NULL, &process);)
        g_ptr_array_add(processes, process);
    g_ptr_array_sort(processes, compare_births);
    return processes;
}

static void discover_children(const Process *process, GPtrArray *found)
{
    g_autoptr(GArray) tids = proc_numbers("%d/task", process->pid);
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
    EACH (const int, tid, tids)
        proc_children(*tid, children);
    EACH (const pid_t, pid, children) {
        if (tree_process(process->tree, *pid) || *pid == getpid())
            continue;
        Process *child = process_new(process->tree, *pid, process->pid, NULL);
        child->start_time = proc_start_time(*pid);
        g_ptr_array_add(found, child);
    }
}

void tree_discover(ProcessTree *tree, bool only_if_active)
{
    g_autoptr(GPtrArray) processes = tree_in_order(tree);
    EACH_POINTER (Process, process, processes) {
        if (process->trace_state != TRACE_NONE || process->space->core)
            continue;
        const uint64_t cpu_time = proc_cpu_time(process->pid);
        if (only_if_active && cpu_time && cpu_time == process->searched_at)
            continue;
        process->searched_at = cpu_time;
        if (proc_start_time(process->pid) == process->start_time)
            discover_children(process, processes);
        else
            process_end(process);
    }
}

static void enter_space(Process *process, AddressSpace *space)
{
    process->space = space ? space : space_new(process->pid, live_target_new(process->pid));
    process->space->processes++;
}

Process *process_new(ProcessTree *tree, pid_t pid, pid_t parent, AddressSpace *space)
{
    Process *process = tree_process(tree, pid);
    if (process)
        process_end(process);
    process = g_new(Process, 1);
    *process =
        (Process){tree, pid, parent, ++tree->births, .threads = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(tree->processes, GINT_TO_POINTER(pid), process);
    enter_space(process, space);
    return process;
}

void process_end_threads(Process *process)
{
    g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);
    for (const GList *link = threads; link; link = link->next)
        thread_end(link->data, NULL);
}

static void leave_space(Process *process)
{
    AddressSpace *space = process->space;
    process_end_threads(process);
    if (--space->processes == 0) {
        if (!space->core)
            live_target_end(space->target);
        space_drop_probes(space);
        /* The history of a lock in shared memory may keep the space for long. */
        layout_release_modules(space->layout);
    }
    g_clear_pointer(&process->space, space_unref);
}

void process_leave_space(Process *process)
{
    leave_space(process);
    enter_space(process, NULL);
}

void process_end(Process *process)
{
    ProcessTree *tree = process->tree;
    leave_space(process);
    tree->listener.on_process_end(tree->listener.context, process);
    g_hash_table_remove(tree->processes, GINT_TO_POINTER(process->pid));
    g_hash_table_unref(process->threads);
    g_free(process);
}

void process_signal(const Process *process, int signo)
{
    if (process->trace_state != TRACE_NONE || proc_start_time(process->pid) == process->start_time)
        kill(process->pid, signo);
}

Thread *thread_new(Process *process, pid_t tid, ThreadHistory *creator)
{
    ProcessTree *tree = process->tree;
    Thread *thread = g_new(Thread, 1);
    *thread = (Thread){tid, process,
                       .history = history_start_thread(tree->history, process->pid, tid, creator)};
    g_hash_table_add(process->threads, thread);
    g_hash_table_insert(tree->threads, GINT_TO_POINTER(tid), thread);
    process->attached++;
    process->thread_changes++;
    return thread;
}

pid_t thread_local_id(const Thread *relative, pid_t tid)
{
    ProcStatus status;
    const bool same_namespace =
        relative && relative->probes && probes_thread_id(relative->probes) == relative->tid;
    return same_namespace || !proc_status(tid, &status) ? tid : status.local_tid;
}

void thread_record(Thread *thread, NewThread details)
{
    const AddressSpace *space = thread->process->space;
    for (size_t i = 0; i < START_GATES; i++)
        details.start_gates[i] = start_gates_lock_ahead(&thread->history->start_gates, i);
    thread->probes = probes_add_thread(space->probes, &details, thread);
    if (thread->probes)
        history_record_thread(thread->history, space->history, details.handle);
}

void thread_reply(Thread *thread, bool yes)
{
    g_autofree Stop *stop = g_steal_pointer(&thread->kept_stop);
    probes_reply(thread->probes, yes);
    if (stop && thread->process->trace_state == TRACE_RELEASING)
        stop_detach(stop);
    else if (stop)
        stop_resume(stop);
}

void thread_end(Thread *thread, const char *name)
{
    Process *process = thread->process;
    ProcessTree *tree = process->tree;
    EndedThread last = {
        thread->tid, thread->probes ? probes_thread_id(thread->probes) : 0, "", NULL, {0}};
    if (thread->probes)
        probes_flush_thread(thread->probes);
    tree->listener.on_thread_end(tree->listener.context, thread);
    if (name) {
        g_strlcpy(last.name, name, sizeof last.name);
        last.holds = probes_holds(thread->probes, (HoldFilter){.sp = address_of(UINT64_MAX)});
    }
    history_end_thread(thread->history, name ? &last : NULL);
    g_clear_pointer(&thread->probes, probes_end_thread);
    Thread *borrower = tree_thread(tree, thread->vfork_child);
    if (borrower)
        borrower->lender = NULL;
    if (thread->lender)
        thread->lender->vfork_child = 0;
    process->attached -= !thread->detached;
    process->thread_changes++;
    g_hash_table_remove(process->threads, thread);
    if (tree_thread(tree, thread->tid) == thread)
        g_hash_table_remove(tree->threads, GINT_TO_POINTER(thread->tid));
    g_free(thread->kept_stop);
    g_free(thread);
}

FindingThread *tree_add_to_finding(const ProcessTree *tree, ThreadIdentity *identity,
                                   Finding *finding)
{
    if (tree_thread(tree, identity->tid))
        proc_thread_name(identity->tid, identity->name);
    FindingThread *thread = finding_add_thread(finding, identity->pid, identity->tid,
                                               *identity->name ? identity->name : NULL);
    thread->created = stack_trace(identity->created);
    return thread;
}
