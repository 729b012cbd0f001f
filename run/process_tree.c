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

static Process *add_found(ProcessTree *tree, pid_t pid, pid_t parent)
{
    Process *process = process_new(tree, pid, parent, NULL);
    process->start_time = proc_start_time(pid);
    process->is_unexamined = true;
    return process;
}

Process *tree_adopt(ProcessTree *tree, pid_t pid)
{
    enum { LONGEST_LINE = 64 };
    Process *known = tree_process(tree, pid);
    if (known && process_exists(known))
        return known;
    pid_t line[LONGEST_LINE] = {pid};
    size_t length = 1;
    for (ProcStatus status; length < LONGEST_LINE && line[length - 1] != getpid() &&
                            (length == 1 || !tree_process(tree, line[length - 1])) &&
                            proc_status(line[length - 1], &status);)
        line[length++] = status.parent;
    /* An orphan's line leads out of the tree. */
    for (size_t i = tree_process(tree, line[length - 1]) ? length - 1 : 0; i-- > 1;)
        add_found(tree, line[i], line[i + 1]);
    return length > 1 ? add_found(tree, pid, line[1]) : NULL;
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
    *process = (Process){tree, pid, parent, .birth = ++tree->births,
                         .threads = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(tree->processes, GINT_TO_POINTER(pid), process);
    enter_space(process, space);
    return process;
}

void process_end_threads(Process *process)
{
    probes_flush_process(process->space->probes);
    g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);
    for (const GList *link = threads; link; link = link->next)
        thread_end(link->data, false);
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

static bool surely_exists(const Process *process)
{
    return process->trace_state != TRACE_NONE ||
           (process->start_time && proc_start_time(process->pid) == process->start_time);
}

/* /proc may hide it, or we may be out of descriptors. Taking that for its end would free records
 * that its recorder goes on using. */
bool process_exists(const Process *process)
{
    if (process->trace_state != TRACE_NONE || !process->start_time)
        return surely_exists(process);
    const uint64_t start_time = proc_start_time(process->pid);
    return start_time ? start_time == process->start_time : proc_cpu_time(process->pid) != 0;
}

void process_signal(const Process *process, int signo)
{
    if (surely_exists(process))
        kill(process->pid, signo);
}

Thread *thread_new(Process *process, pid_t tid, ThreadHistory *history)
{
    ProcessTree *tree = process->tree;
    Thread *thread = g_new(Thread, 1);
    *thread = (Thread){.tid = tid, .process = process};
    thread_set_history(thread, history ? history : history_start_thread(tree->history, NULL));
    g_hash_table_add(process->threads, thread);
    g_hash_table_insert(tree->threads, GINT_TO_POINTER(tid), thread);
    process->attached++;
    return thread;
}

void thread_set_history(Thread *thread, ThreadHistory *history)
{
    if (thread->history)
        history_end_thread(thread->history, NULL);
    thread->history = history;
    history->identity->pid = thread->process->pid;
    history->identity->tid = ABS(thread->tid);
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

static void end_history(Thread *thread, bool is_alone)
{
    GArray *left_holds = is_alone ? g_array_new(false, false, sizeof(Hold)) : NULL;
    if (thread->probes)
        probes_end_thread(g_steal_pointer(&thread->probes), left_holds);
    history_end_thread(g_steal_pointer(&thread->history), left_holds);
}

void thread_end_probes(Thread *thread)
{
    end_history(thread, true);
    thread_set_history(thread, history_start_thread(thread->process->tree->history, NULL));
}

void thread_end(Thread *thread, bool is_alone)
{
    Process *process = thread->process;
    ProcessTree *tree = process->tree;
    tree->listener.on_thread_end(tree->listener.context, thread);
    end_history(thread, is_alone);
    Thread *borrower = tree_thread(tree, thread->vfork_child);
    if (borrower)
        borrower->lender = NULL;
    if (thread->lender)
        thread->lender->vfork_child = 0;
    process->attached -= !thread->detached;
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
