#include "supervisor/tracer.h"

#include "run/discovery.h"
#include "supervisor/execs.h"
#include "supervisor/privilege.h"
#include "supervisor/programs.h"
#include "supervisor/release.h"
#include "tracee/live.h"
#include "tracee/ptrace/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST_STOP_WITHIN_US = 10 * G_USEC_PER_SEC };

typedef struct {
    Stop stop;
    int64_t since_us;
} EarlyStop;

Tracer tracer_new(const Run *run, ProbeHandlers handlers)
{
    return (Tracer){run, checkers_start(run), handlers,
                    .early_stops = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                    .execs = execs_new()};
}

void tracer_clear(Tracer *tracer)
{
    checkers_free(tracer->checkers);
    g_hash_table_unref(tracer->early_stops);
    g_hash_table_unref(tracer->execs);
}

static void resume(const Tracer *tracer, Thread *thread, const Stop *stop)
{
    if (thread->process->trace_state == TRACE_RELEASING)
        release_thread(tracer, thread, stop);
    else if (thread->process->follows_calls)
        stop_resume_to_call(stop);
    else
        stop_resume(stop);
}

static AddressSpace *fork_space(const AddressSpace *parent, pid_t pid)
{
    AddressSpace *space = space_new(pid, live_target_new(pid));
    memcpy(space->name, parent->name, sizeof space->name);
    g_free(space->command_line);
    space->command_line = g_strdup(parent->command_line);
    space->foreign = parent->foreign;
    return space;
}

/* `fork` is NULL if the parent has no probes. */
static void fork_probes(const Tracer *tracer, Thread *child, AddressSpace *parent, ForkPoint *fork,
                        Stop *first)
{
    Process *process = child->process;
    AddressSpace *space = process->space;
    if (!fork && parent->probe_tries == 0)
        return;
    /* It was forked while we were still attaching to its parent. */
    if (!fork || !probes_were_inherited(parent->probes, space->target)) {
        layout_refresh(space->layout);
        programs_plant_probes(tracer, process, first);
        return;
    }
    programs_fork_probes(tracer, process, fork);
    if (space->probes)
        checkers_on_event(tracer->checkers, child, &(Event){EVENT_FORKED, .parent = parent});
}

static ThreadHistory *history_after(const Tracer *tracer, const Thread *creator)
{
    return history_start_thread(tracer->run->history,
                                (creator->lender ? creator->lender : creator)->history);
}

static Thread *start_process(const Tracer *tracer, Thread *forker, const Spawn *spawn, Stop *first)
{
    Process *parent = forker->process;
    Probes *probes = parent->space->probes;
    const pid_t pid = spawn->tid;
    ForkPoint *fork =
        probes && !spawn->shares_memory ? probes_note_fork(probes, &spawn->creator) : NULL;
    if (probes && spawn->shares_memory)
        probes_note_vfork(probes, &spawn->creator);
    Process *process = process_new(
        parent->tree, pid, spawn->is_sibling ? parent->parent : parent->pid,
        spawn->shares_memory ? space_ref(parent->space) : fork_space(parent->space, pid));
    process->trace_state = parent->trace_state == TRACE_RELEASING ? TRACE_RELEASING : TRACE_ON;
    process->trace_options = parent->trace_options;
    process->follows_calls = spawn->suspends_parent && !programs_need_tracer(tracer, parent) &&
                             tracer->run->options->probe != PROBE_TRAP;
    Thread *thread = thread_new(process, pid, history_after(tracer, forker));
    if (!spawn->shares_memory) {
        fork_probes(tracer, thread, parent->space, fork, first);
    } else if (spawn->suspends_parent && !spawn->own_thread_pointer) {
        thread->lender = forker;
        forker->vfork_child = pid;
    }
    g_clear_pointer(&fork, probes_free_fork);
    programs_set_trace_options(tracer, process, pid);
    return thread;
}

static Thread *start_thread(const Tracer *tracer, const Thread *creator, const Spawn *spawn)
{
    Probes *probes = creator->process->space->probes;
    probes_flush_process(probes);
    Thread *thread = thread_new(creator->process, spawn->tid, history_after(tracer, creator));
    MachineState machine;
    /* A thread that shares its creator's thread pointer cannot be told from it. */
    if (probes && spawn->own_thread_pointer && machine_read(thread->tid, &machine))
        probes_note_thread(probes, &spawn->creator, &machine);
    return thread;
}

static bool await_first_stop(const Tracer *tracer, pid_t tid, Stop *first)
{
    const EarlyStop *early = g_hash_table_lookup(tracer->early_stops, GINT_TO_POINTER(tid));
    if (!early)
        return (kill(tid, 0) == 0 || errno != ESRCH) &&
               stops_await(tid, g_get_monotonic_time() + FIRST_STOP_WITHIN_US, first);
    *first = early->stop;
    return g_hash_table_remove(tracer->early_stops, GINT_TO_POINTER(tid));
}

static void on_spawn(const Tracer *tracer, Thread *creator, const Stop *stop)
{
    Process *process = creator->process;
    Spawn spawn = spawn_read(stop, process->space->target);
    const Process *known = tree_process(process->tree, spawn.tid);
    if (known && !known->parent && tree_thread(process->tree, spawn.tid))
        spawn.tid = 0; /* it was adopted while its creator was slow to stop */
    Stop first;
    if (spawn.tid && await_first_stop(tracer, spawn.tid, &first)) {
        Thread *child = spawn.is_thread ? start_thread(tracer, creator, &spawn)
                                        : start_process(tracer, creator, &spawn, &first);
        tracer_announce(tracer, child, EVENT_THREAD_START);
        resume(tracer, child, &first);
    }
    resume(tracer, creator, stop);
}

/* The child of a Go program is let go before a call that being traced would spoil. */
static void on_call(const Tracer *tracer, Thread *thread, const Stop *stop)
{
    MachineState machine;
    const int number = machine_read(stop->tid, &machine) ? machine_syscall_number(&machine) : -1;
    const bool has_folder = number == SYS_execveat;
    g_autofree char *privileged =
        number == SYS_execve || has_folder
            ? privilege_lost_at_exec(
                  stop->tid, has_folder ? (int)machine_syscall_argument(&machine, 0) : AT_FDCWD,
                  address_of(machine_syscall_argument(&machine, has_folder)))
            : NULL;
    if (privileged)
        execs_remark_privileged(tracer, privileged);
    if (privileged ||
        (number == SYS_ptrace && machine_syscall_argument(&machine, 0) == PTRACE_TRACEME))
        release_at_stop(thread->process, stop);
    else
        resume(tracer, thread, stop);
}

static void start_program(Tracer *tracer, Process *process, ThreadHistory *origin, Stop *stop)
{
    const Run *run = tracer->run;
    process_leave_space(process);
    process->is_unexamined = process->follows_calls = false;
    AddressSpace *space = process->space;
    live_target_set_followed(space->target, true);
    Thread *thread = thread_new(process, process->pid, origin);
    report_begin(run->report);
    MachineState machine;
    space->foreign = machine_read(stop->tid, &machine) && !machine_is_native(&machine);
    const bool is_wanted =
        process->trace_state != TRACE_RELEASING && outcome_phase(run->outcome) != PHASE_CLOSING;
    if (is_wanted)
        programs_plant_probes(tracer, process, stop);
    /* A dynamic program will wait for us once its libraries are loaded, so it can start now. */
    const bool stays_traced = process->trace_state == TRACE_RELEASING ||
                              (is_wanted && programs_stay_traced(tracer, process));
    const bool starts_early = !stays_traced && probes_status(space->probes).awaits_loader;
    if (starts_early)
        stop_detach(stop);
    space_read_name(space);
    g_strlcpy(thread->history->identity->name, space->name, THREAD_NAME_SIZE);
    discovery_note_program(process);
    if (is_wanted && !probes_status(space->probes).awaits_loader)
        tracer_announce(tracer, thread, EVENT_CODE_LOADED);
    if (stays_traced) {
        process->trace_state = MAX(process->trace_state, TRACE_ON);
        programs_set_trace_options(tracer, process, stop->tid);
        resume(tracer, thread, stop);
        return;
    }
    if (process->trace_state != TRACE_NONE)
        process->start_time = proc_start_time(process->pid);
    process->trace_state = TRACE_NONE;
    process->trace_options = 0;
    if (space->probes)
        probes_set_trace_options(space->probes, 0);
    else
        live_target_set_followed(space->target, false);
    if (!starts_early)
        stop_detach(stop);
}

/* The exec stop of any thread comes under the id of its process. */
static void on_exec(Tracer *tracer, Stop *stop)
{
    ProcessTree *tree = tracer->run->tree;
    const pid_t former_tid = (pid_t)trace_event_message(stop->tid);
    ThreadHistory *origin = NULL;
    execs_prepare(tracer);
    const bool was_pending = execs_complete(tracer, former_tid, &origin);
    Process *process = tree_process(tree, stop->tid);
    if (!process && was_pending)
        process = tree_adopt(tree, stop->tid);
    if (!process || (!was_pending && process->trace_state == TRACE_NONE)) {
        stop_detach(stop);
        return;
    }
    probes_flush_process(process->space->probes);
    const Thread *former = was_pending ? NULL : tree_thread(tree, former_tid);
    start_program(tracer, process, former ? history_after(tracer, former) : origin, stop);
}

static void on_signal(const Tracer *tracer, Thread *thread, Stop *stop)
{
    Probes *probes = thread->process->space->probes;
    const SignalVerdict verdict = probes ? probes_on_signal(probes, stop) : SIGNAL_IS_THEIRS;
    if (verdict == SIGNAL_IS_THEIRS)
        checkers_on_stop(tracer->checkers, thread, stop);
    if (verdict == SIGNAL_KEEP_WAITING)
        thread->kept_stop = g_memdup2(stop, sizeof *stop);
    else
        resume(tracer, thread, stop);
}

static void on_death(const Tracer *tracer, Thread *thread, Stop *stop)
{
    const Run *run = tracer->run;
    if (stop->tid == run->tree->root) {
        outcome_record(run->outcome, (Milestone){MILESTONE_COMMAND_ENDED, stop->status, NULL});
        history_keep_ended_spaces(run->history);
    }
    g_hash_table_remove(tracer->early_stops, GINT_TO_POINTER(stop->tid));
    checkers_on_stop(tracer->checkers, thread, stop);
    if (thread) {
        probes_flush_process(thread->process->space->probes);
        if (*stop->name)
            g_strlcpy(thread->history->identity->name, stop->name, THREAD_NAME_SIZE);
        thread_end(thread, true);
    }
    Process *process = tree_process(run->tree, stop->tid);
    if (process)
        process_end(process);
}

static void on_unknown(const Tracer *tracer, Stop *stop)
{
    const EarlyStop early = {*stop, g_get_monotonic_time()};
    if (checkers_on_stop(tracer->checkers, NULL, stop))
        return;
    const Process *process = tree_process(tracer->run->tree, stop->tid);
    if (stop->tid == tracer->run->tree->root ||
        (process && process->trace_state == TRACE_NONE && stop->kind == STOP_GROUP))
        stop_detach(stop);
    else
        g_hash_table_insert(tracer->early_stops, GINT_TO_POINTER(stop->tid),
                            g_memdup2(&early, sizeof early));
}

/* Its own memory is all that we know of it, so it starts with probes of its own. */
static void adopt(const Tracer *tracer, Stop *first)
{
    ProcessTree *tree = tracer->run->tree;
    const pid_t pid = first->tid;
    ProcStatus status;
    if (!proc_status(pid, &status) || status.process != pid || status.tracer != getpid() ||
        tree_process(tree, pid)) {
        stop_detach(first);
        return;
    }
    Process *process = process_new(tree, pid, 0, NULL);
    process->trace_state = TRACE_ON;
    thread_new(process, pid, NULL);
    space_read_name(process->space);
    programs_set_trace_options(tracer, process, pid);
    programs_plant_probes(tracer, process, first);
    programs_set_trace_options(tracer, process, pid);
    stop_resume(first);
}

void tracer_adopt_orphans(Tracer *tracer, int64_t older_than_us)
{
    if (g_hash_table_size(tracer->early_stops) == 0)
        return;
    /* However long we were busy, a creator's stop is heard first. */
    const int64_t limit = g_get_monotonic_time() - older_than_us;
    tracer_dispatch_ready(tracer);
    g_autoptr(GList) tids = g_hash_table_get_keys(tracer->early_stops);
    for (const GList *link = tids; link; link = link->next) {
        EarlyStop early = *(const EarlyStop *)g_hash_table_lookup(tracer->early_stops, link->data);
        if (early.since_us <= limit && g_hash_table_remove(tracer->early_stops, link->data))
            adopt(tracer, &early.stop);
    }
}

static void follow_job_control(Tracer *tracer, const Stop *stop)
{
    if (stop->kind == STOP_SIGNAL && stop->signo == SIGCONT)
        tracer->stopped_by = 0;
    if (stop->kind == STOP_GROUP && !tracer->stopped_by)
        tracer->stopped_by = stop->signo;
}

static void dispatch(Tracer *tracer, Stop *stop)
{
    const ProcessTree *tree = tracer->run->tree;
    Thread *thread = tree_thread(tree, stop->tid);
    if (stop->tid == tree->root || (thread && thread->process->pid == tree->root))
        follow_job_control(tracer, stop);
    if (thread && thread->process->trace_state == TRACE_NONE)
        thread = NULL;
    if (stop->kind == STOP_EXEC)
        on_exec(tracer, stop);
    else if (execs_on_stop(tracer, stop))
        return;
    else if (stop->kind == STOP_DEATH)
        on_death(tracer, thread, stop);
    else if (!thread)
        on_unknown(tracer, stop);
    else if (stop->kind == STOP_SPAWN)
        on_spawn(tracer, thread, stop);
    else if (stop->kind == STOP_SIGNAL)
        on_signal(tracer, thread, stop);
    else if (stop->kind == STOP_SYSCALL)
        on_call(tracer, thread, stop);
    else
        resume(tracer, thread, stop);
}

bool tracer_dispatch_ready(Tracer *tracer)
{
    stops_collect();
    return tracer_dispatch_queued(tracer);
}

bool tracer_dispatch_queued(Tracer *tracer)
{
    bool any = false;
    for (Stop stop; stops_next(&stop); any = true)
        dispatch(tracer, &stop);
    return any;
}
