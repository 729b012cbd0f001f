#include "supervisor/release.h"

#include "base/each.h"
#include "checkers/exit_watch.h"
#include "checkers/races.h"
#include "supervisor/signals.h"
#include "supervisor/tracer.h"
#include "tracee/live.h"
#include "tracee/ptrace/pause.h"
#include "tracee/ptrace/restart.h"

#include <sys/prctl.h>
#include <unistd.h>

enum { PATIENCE_US = 5 * G_USEC_PER_SEC, POLL_US = 200 };

void release_soon(Process *process)
{
    if (process->trace_state == TRACE_ON)
        process->trace_state = TRACE_TO_RELEASE;
    process->session->releasing = true;
}

static void mark_detached(Thread *thread)
{
    thread->process->attached -= !thread->detached;
    thread->detached = true;
}

void release_begin(Process *process)
{
    const AddressSpace *memory = process->memory;
    process->trace_state = TRACE_RELEASING;
    process->session->releasing = true;
    process->start_time = proc_start_time(process->pid);
    /* A vfork child must not take the probes from under its parent. */
    if (memory->probes && memory->pid == process->pid)
        probes_remove(memory->probes);
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->threads);
    for (gpointer next; g_hash_table_iter_next(&each, &next, NULL);) {
        Thread *thread = next;
        ProcStatus status;
        MachineState machine;
        if (thread->has_kept_stop || (proc_status(thread->tid, &status) && !status.has_memory))
            mark_detached(thread); /* it waits until the rest are done, or will never stop again */
        else if (!machine_read(thread->tid, &machine))
            trace_request(PTRACE_INTERRUPT, thread->tid, 0);
    }
}

void release_thread(Thread *thread, const Stop *stop)
{
    ProcStatus status;
    races_disarm(thread);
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
    AddressSpace *memory = process->memory;
    g_autoptr(GList) threads = g_hash_table_get_keys(process->threads);
    for (const GList *link = threads; link; link = link->next)
        thread_free(link->data, NULL);
    process->trace_state = TRACE_NONE;
    live_target_set_followed(memory->target, false);
    process->start_time = proc_start_time(process->pid);
    if (memory->pid != process->pid)
        process_replace_memory(
            process, memory_new(process->session, process->pid, live_target_new(process->pid)));
    else if (memory->processes == 1)
        memory_drop_probes(memory);
}

void release_advance(Session *session)
{
    if (!session->releasing)
        return;
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    bool under_way = false;
    EACH_POINTER (Process, process, processes) {
        if (process->trace_state == TRACE_TO_RELEASE)
            release_begin(process);
        under_way |= process->trace_state == TRACE_RELEASING && process->attached > 0;
    }
    if (under_way)
        return;
    session->releasing = false;
    g_autoptr(GList) threads = g_hash_table_get_values(session->threads);
    for (const GList *link = threads; link; link = link->next)
        events_answer(link->data, false);
    EACH_POINTER (Process, process, processes)
        if (process->trace_state == TRACE_RELEASING)
            finish(process);
}

static bool needs_detaching(const Process *process)
{
    const AddressSpace *memory = process->memory;
    return process->to_be_stopped || memory->race || process->trace_options & PTRACE_O_EXITKILL ||
           (memory->probes && probes_use_traps(memory->probes));
}

/* A write that we are finishing has to be handed back, as far as it got. */
static void stop_following_calls(void)
{
    g_autoptr(GArray) tids = restart_followed();
    restart_allow_following(false);
    pause_end(pause_threads(tids));
}

void release_all(Session *session, bool detach)
{
    const int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
    session->closing = true;
    stop_following_calls();
    for (bool busy = true; busy && g_get_monotonic_time() < deadline;) {
        g_autoptr(GPtrArray) processes = processes_in_order(session);
        EACH_POINTER (Process, process, processes) {
            if (process->trace_state == TRACE_ON && (detach || needs_detaching(process)))
                release_soon(process);
            else if (process->trace_state == TRACE_ON && process->memory->probes)
                probes_remove(process->memory->probes);
        }
        release_advance(session);
        const uint64_t births = session->births;
        const bool heard = events_dispatch_ready(session);
        events_adopt_strays(session, 0);
        probes_serve();
        busy = session->releasing || session->births != births;
        if (busy && !heard)
            g_usleep(POLL_US);
    }
    sentries_dismiss(session);
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    EACH_POINTER (const Process, process, processes) {
        if (!process->to_be_stopped)
            continue;
        signals_leave_stopped(process);
        report_remark(session->report, REMARK_CLOSING,
                      "%s is left stopped; to examine it: gdb -p %d", process->memory->name,
                      process->pid);
    }
}

void release_kill(const Process *process, int signo)
{
    if (process->trace_state != TRACE_NONE || proc_start_time(process->pid) == process->start_time)
        kill(process->pid, signo);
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
void release_kill_all(Session *session)
{
    const int64_t deadline = g_get_monotonic_time() + PATIENCE_US;
    session->over = session->closing = true;
    prctl(PR_SET_CHILD_SUBREAPER, session->launched);
    for (bool left = true; left && g_get_monotonic_time() < deadline;) {
        processes_discover(session, false);
        g_autoptr(GPtrArray) processes = processes_in_order(session);
        left = false;
        EACH_POINTER (const Process, process, processes) {
            ProcStatus status;
            release_kill(process, SIGKILL);
            left |= process->trace_state != TRACE_NONE ||
                    (proc_status(process->pid, &status) && status.has_memory);
        }
        left |= session->launched && kill_own_children();
        if (!events_dispatch_ready(session) && left)
            g_usleep(POLL_US);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}
