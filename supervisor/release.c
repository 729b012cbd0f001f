#include "supervisor/release.h"

#include "base/each.h"
#include "run/abort.h"
#include "run/discovery.h"
#include "supervisor/execs.h"
#include "supervisor/programs.h"
#include "supervisor/signals.h"
#include "tracee/live.h"

#include <sys/prctl.h>
#include <unistd.h>

enum { PATIENCE_US = 5 * G_USEC_PER_SEC, POLL_US = 200 };

void release_soon(Tracer *tracer, Process *process)
{
    if (process->trace_state == TRACE_ON)
        process->trace_state = TRACE_TO_RELEASE;
    tracer->releasing = true;
}

static void mark_detached(Thread *thread)
{
    thread->process->attached -= !thread->detached;
    thread->detached = true;
}

static void release_begin(Tracer *tracer, Process *process)
{
    const AddressSpace *space = process->space;
    process->trace_state = TRACE_RELEASING;
    tracer->releasing = true;
    process->start_time = proc_start_time(process->pid);
    /* A vfork child must not take the probes from under its parent. */
    if (space->probes && space->pid == process->pid)
        probes_remove(space->probes);
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->threads);
    for (gpointer next; g_hash_table_iter_next(&each, &next, NULL);) {
        Thread *thread = next;
        ProcStatus status;
        MachineState machine;
        if (thread->kept_stop || (proc_status(thread->tid, &status) && !status.has_memory))
            mark_detached(thread); /* it waits until the rest are done, or will never stop again */
        else if (!machine_read(thread->tid, &machine))
            trace_request(PTRACE_INTERRUPT, thread->tid, 0);
    }
}

void release_thread(const Tracer *tracer, Thread *thread, const Stop *stop)
{
    ProcStatus status;
    tracer_announce(tracer, thread, EVENT_DETACH);
    /* Our interrupt can overtake the signal of an int3 that the thread has already hit. */
    if (stop->kind == STOP_INTERRUPT && proc_status(thread->tid, &status) &&
        status.pending & ~status.blocked & signal_bit(SIGTRAP)) {
        stop_resume(stop);
        return;
    }
    stop_detach(stop);
    mark_detached(thread);
}

static void finish(Process *process)
{
    AddressSpace *space = process->space;
    process_end_threads(process);
    process->trace_state = TRACE_NONE;
    live_target_set_followed(space->target, false);
    process->start_time = proc_start_time(process->pid);
    if (space->pid != process->pid)
        process_leave_space(process);
    else if (space->processes == 1)
        space_drop_probes(space);
}

void release_at_stop(Process *process, const Stop *stop)
{
    finish(process);
    process->follows_calls = false;
    stop_detach(stop);
}

void release_advance(Tracer *tracer)
{
    if (!tracer->releasing)
        return;
    g_autoptr(GPtrArray) processes = tree_in_order(tracer->run->tree);
    bool under_way = false;
    EACH_POINTER (Process, process, processes) {
        if (process->trace_state == TRACE_TO_RELEASE)
            release_begin(tracer, process);
        under_way |= process->trace_state == TRACE_RELEASING && process->attached > 0;
    }
    if (under_way)
        return;
    tracer->releasing = false;
    g_autoptr(GList) threads = g_hash_table_get_values(tracer->run->tree->threads);
    for (const GList *link = threads; link; link = link->next) {
        Thread *thread = link->data;
        if (thread->kept_stop && thread->process->trace_state == TRACE_RELEASING)
            tracer_announce(tracer, thread, EVENT_DETACH);
        thread_reply(thread, false);
    }
    EACH_POINTER (Process, process, processes)
        if (process->trace_state == TRACE_RELEASING)
            finish(process);
}

/* Those that can be are left for our exit to detach, which stops no thread. */
static void let_all_go(Tracer *tracer)
{
    const int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
    execs_cancel_older(tracer, INT64_MAX);
    discovery_end_processes(tracer->run->tree);
    for (bool busy = true; busy && g_get_monotonic_time() < deadline;) {
        g_autoptr(GPtrArray) processes = tree_in_order(tracer->run->tree);
        EACH_POINTER (Process, process, processes) {
            if (process->trace_state == TRACE_ON &&
                (tracer->run->options->provoke || process->to_be_stopped ||
                 process->trace_options & PTRACE_O_EXITKILL ||
                 programs_need_tracer(tracer, process)))
                release_soon(tracer, process);
            else if (process->trace_state <= TRACE_ON && process->space->probes)
                probes_remove(process->space->probes);
        }
        release_advance(tracer);
        const uint64_t births = tracer->run->tree->births;
        const bool heard = tracer_dispatch_ready(tracer);
        tracer_adopt_orphans(tracer, 0);
        probes_serve();
        busy = tracer->releasing || tracer->run->tree->births != births;
        if (busy && !heard)
            g_usleep(POLL_US);
    }
    g_autoptr(GPtrArray) processes = tree_in_order(tracer->run->tree);
    EACH_POINTER (const Process, process, processes) {
        if (!process->to_be_stopped)
            continue;
        signals_leave_stopped(tracer->run, process);
        report_remark(tracer->run->report, REMARK_CLOSING,
                      "%s is left stopped; to examine it: gdb -p %d", process->space->name,
                      process->pid);
    }
}

/* Returns whether we still have any. */
static bool kill_own_children(void)
{
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
    proc_children(getpid(), children);
    bool any = false;
    EACH (const pid_t, pid, children)
        if (!signals_is_bystander(*pid))
            any |= kill(*pid, SIGKILL) == 0;
    return any;
}

/* Parents die first, so that none goes on to its next command. As the subreaper, we inherit and
 * reap whatever they leave. */
static void kill_all(Tracer *tracer)
{
    const int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
    const bool launched = tracer->run->options->task == TASK_LAUNCH;
    prctl(PR_SET_CHILD_SUBREAPER, launched);
    for (bool left = true; left && g_get_monotonic_time() < deadline;) {
        discovery_update(tracer->run->tree, true);
        g_autoptr(GPtrArray) processes = tree_in_order(tracer->run->tree);
        left = false;
        EACH_POINTER (const Process, process, processes) {
            ProcStatus status;
            process_signal(process, SIGKILL);
            left |= process->trace_state != TRACE_NONE ||
                    (proc_status(process->pid, &status) && status.has_memory);
        }
        left |= launched && kill_own_children();
        if (!tracer_dispatch_ready(tracer) && left)
            g_usleep(POLL_US);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}

/* A kill would cut a core short, and so would our exit where the process dies with us. */
static void await_aborts(Tracer *tracer)
{
    enum { ABORT_POLL_US = 5000 };
    while (abort_advance(tracer->run) &&
           !outcome_has(tracer->run->outcome, MILESTONE_INTERRUPTED)) {
        const bool heard = tracer_dispatch_ready(tracer);
        probes_serve();
        signals_serve(tracer->run);
        if (!heard)
            g_usleep(ABORT_POLL_US);
    }
}

void release_all(Tracer *tracer)
{
    await_aborts(tracer);
    const bool kills = outcome_kills_tree(tracer->run->outcome);
    run_record(tracer->run, MILESTONE_CLOSING);
    history_keep_ended_spaces(tracer->run->history);
    (kills ? kill_all : let_all_go)(tracer);
    signals_kill_with_us(NULL);
}
