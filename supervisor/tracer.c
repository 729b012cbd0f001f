#include "supervisor/tracer.h"

#include "supervisor/privilege.h"
#include "supervisor/release.h"
#include "tracee/live.h"
#include "tracee/ptrace/restart.h"
#include "tracee/ptrace/spawn.h"

#include <errno.h>
#include <string.h>

enum { FIRST_STOP_WITHIN_US = 10 * G_USEC_PER_SEC };

typedef struct {
    Stop stop;
    int64_t since_us;
} EarlyStop;

Tracer tracer_new(const Run *run, ProbeHandlers handlers)
{
    return (Tracer){run, checkers_start(run), handlers,
                    .early_stops = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void tracer_clear(Tracer *tracer)
{
    checkers_free(tracer->checkers);
    g_hash_table_unref(tracer->early_stops);
}

static void resume(const Tracer *tracer, Thread *thread, const Stop *stop)
{
    if (thread->process->trace_state == TRACE_RELEASING)
        release_thread(tracer, thread, stop);
    else
        stop_resume(stop);
}

bool tracer_is_needed_by(const Tracer *tracer, const Process *process)
{
    return process->space->probes && (tracer->run->options->race_variables ||
                                      probes_status(process->space->probes).uses_traps);
}

/* The command itself dies with us too, as whoever kills dlwatch means to kill it. Other descendants
 * survive if they can, as they would natively. */
static void set_trace_options(const Tracer *tracer, Process *process, pid_t stopped_tid)
{
    const bool dies_with_us =
        tracer->run->options->task == TASK_LAUNCH &&
        (process->pid == process->tree->root || tracer_is_needed_by(tracer, process));
    const unsigned options = FOLLOW_TREE | (dies_with_us ? PTRACE_O_EXITKILL : 0);
    if (options != process->trace_options)
        trace_request(PTRACE_SETOPTIONS, stopped_tid, options);
    process->trace_options = options;
    if (process->space->probes && process->space->pid == process->pid)
        probes_set_trace_options(process->space->probes, options);
}

void tracer_plant_probes(const Tracer *tracer, Process *process, Stop *stop)
{
    const Run *run = tracer->run;
    const ProbeMode mode = run->options->probe;
    AddressSpace *space = process->space;
    const ProbeSettings settings = {
        .handlers = &tracer->handlers,
        .may_jump = mode != PROBE_TRAP,
        /* A process that we did not start has to survive our death. */
        .may_trap = mode == PROBE_TRAP || (mode == PROBE_AUTO && run->options->task == TASK_LAUNCH),
        .will_retry = space->probe_tries > 0,
        .every_event = run->options->race_variables && !run->steering,
        .steered = run->steering != NULL,
        .orders_off = run->options->cycles == CYCLES_NONE && !run->steering,
        .second_stack = run->options->second_stack,
        .trace_options = process->trace_options,
    };
    space->probes = probes_new(space->layout, &settings, stop, space);
    if (!space->probes)
        return;
    space->probe_tries = 0;
    space->history = history_start_space(run->history, space, space->layout, NULL, 0);
    report_remark(run->report, REMARK_DETAIL, "%s: probes are %s", space->name,
                  probes_status(space->probes).uses_traps ? "int3 breakpoints"
                                                          : "jumps to the recorder");
}

static void start_thread(Thread *thread, const Thread *creator, const Spawn *spawn, Stop *first)
{
    MachineState machine;
    /* A thread that shares its creator's thread pointer cannot be told from it. */
    if (probes_status(thread->process->space->probes).active && spawn->own_thread_pointer &&
        machine_read(thread->tid, &machine))
        thread_record(thread, (NewThread){machine_thread_handle(&machine),
                                          thread_local_id(creator, thread->tid), .stop = first});
}

static AddressSpace *fork_space(const AddressSpace *parent, pid_t pid)
{
    AddressSpace *space = space_new(pid, live_target_new(pid));
    memcpy(space->name, parent->name, sizeof space->name);
    g_free(space->command_line);
    space->command_line = g_strdup(parent->command_line);
    space->foreign = parent->foreign;
    /* The child may be gone before anything makes us read its own list. */
    if (parent->target->mappings)
        space->target->mappings = g_array_ref(parent->target->mappings);
    return space;
}

static void fork_probes(const Tracer *tracer, Thread *child, const Thread *forker, Stop *first)
{
    Process *process = child->process;
    AddressSpace *space = process->space, *parent = forker->process->space;
    forker = forker->lender ? forker->lender : forker;
    child->history->identity->continues = identity_ref(forker->history->identity);
    if (!parent->probes && parent->probe_tries == 0)
        return;
    if (parent->probes)
        probes_note_fork(parent->probes);
    if (parent->probes && !probes_status(parent->probes).uses_traps &&
        proc_is_forbidden(child->tid)) {
        space_remark_blind(space, tracer->run->report,
                           "its forks are another user's or undumpable, so they are not watched; "
                           "run dlwatch with CAP_SYS_PTRACE");
        return;
    }
    /* It was forked while we were still attaching to its parent. */
    if (!parent->probes || !probes_were_inherited(parent->probes, space->target)) {
        layout_refresh(space->layout);
        tracer_plant_probes(tracer, process, first);
        return;
    }
    space->probes =
        probes_fork(parent->probes, space->layout, process->trace_options, first, space);
    if (!space->probes)
        return;
    space->history = history_start_space(tracer->run->history, space, space->layout,
                                         parent->history, probes_status(parent->probes).sequence);
    checkers_on_event(tracer->checkers, child, &(Event){EVENT_FORK, .parent = parent});
    if (forker->probes)
        thread_record(child, (NewThread){probes_thread_handle(forker->probes),
                                         thread_local_id(NULL, child->tid), first,
                                         .forker = forker->probes});
}

static Thread *start_process(const Tracer *tracer, Thread *forker, const Spawn *spawn, Stop *first)
{
    Process *parent = forker->process;
    const pid_t pid = spawn->tid;
    Process *process = process_new(
        parent->tree, pid, spawn->is_sibling ? parent->parent : parent->pid,
        spawn->shares_memory ? space_ref(parent->space) : fork_space(parent->space, pid));
    process->trace_state = parent->trace_state == TRACE_RELEASING ? TRACE_RELEASING : TRACE_ON;
    process->trace_options = parent->trace_options;
    Thread *thread = thread_new(process, pid, forker->history);
    if (!spawn->shares_memory) {
        fork_probes(tracer, thread, forker, first);
    } else if (spawn->own_thread_pointer) {
        start_thread(thread, NULL, spawn, first);
    } else if (spawn->suspends_parent) {
        thread->lender = forker;
        forker->vfork_child = pid;
    }
    set_trace_options(tracer, process, pid);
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
    const bool is_thread = spawn.is_thread && spawn.tid;
    g_autoptr(GArray) gates =
        creator->probes ? probes_note_spawn(creator->probes, is_thread) : NULL;
    tracer_announce(tracer, creator, EVENT_SPAWN);
    Thread *child = is_thread ? thread_new(process, spawn.tid, creator->history) : NULL;
    if (child && gates)
        history_pass_on_start_gates(creator->history, child->history, gates);
    /* A new thread needs nothing more from its creator, which can go on meanwhile. */
    if (is_thread)
        resume(tracer, creator, stop);
    Stop first;
    const bool started = spawn.tid && await_first_stop(tracer, spawn.tid, &first);
    if (child && started)
        start_thread(child, creator, &spawn, &first);
    else if (child)
        thread_end(g_steal_pointer(&child), NULL);
    else if (started)
        child = start_process(tracer, creator, &spawn, &first);
    if (child) {
        tracer_announce(tracer, child, EVENT_THREAD_START);
        resume(tracer, child, &first);
    }
    if (!is_thread)
        resume(tracer, creator, stop);
}

static void on_exec(Tracer *tracer, Process *process, Stop *stop)
{
    const Run *run = tracer->run;
    const pid_t former_tid = (pid_t)trace_event_message(stop->tid);
    const Thread *former = tree_thread(run->tree, former_tid);
    restart_forget(former_tid);
    probes_flush();
    /* The new thread comes after the old one, but must outlive the old address space. */
    ThreadHistory *link = history_start_thread(run->history, process->pid, process->pid,
                                               former ? former->history : NULL);
    process_leave_space(process);
    AddressSpace *space = process->space;
    live_target_set_followed(space->target, true);
    Thread *thread = thread_new(process, process->pid, link);
    history_end_thread(link, NULL);
    space_read_name(space);
    report_begin(run->report);
    MachineState machine;
    space->foreign = machine_read(stop->tid, &machine) && !machine_is_native(&machine);
    if (process->trace_state != TRACE_RELEASING && privilege_restore(space, run->report, stop))
        release_begin(tracer, process);
    if (process->trace_state != TRACE_RELEASING && outcome_phase(run->outcome) != PHASE_CLOSING) {
        tracer_plant_probes(tracer, process, stop);
        if (!probes_status(space->probes).awaits_loader)
            tracer_announce(tracer, thread, EVENT_CODE_LOADED);
    }
    set_trace_options(tracer, process, stop->tid);
    resume(tracer, thread, stop);
}

static void on_signal(const Tracer *tracer, Thread *thread, Stop *stop)
{
    Probes *probes = thread->process->space->probes;
    const SignalVerdict verdict = probes ? probes_on_signal(probes, stop) : SIGNAL_IS_THEIRS;
    if (verdict == SIGNAL_IS_THEIRS)
        checkers_on_stop(tracer->checkers, thread, stop);
    if (stop->signo && thread->probes && probes_status(probes).active)
        stop->in_call_for_us = probes_time_asleep(thread->probes, thread->tid);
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
    if (thread)
        thread_end(thread, stop->name);
    Process *process = tree_process(run->tree, stop->tid);
    if (process)
        process_end(process);
}

static void on_unknown(const Tracer *tracer, Stop *stop)
{
    const EarlyStop early = {*stop, g_get_monotonic_time()};
    if (checkers_on_stop(tracer->checkers, NULL, stop))
        return;
    if (stop->tid == tracer->run->tree->root)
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
    if (!proc_status(pid, &status) || status.process != pid || tree_process(tree, pid)) {
        stop_detach(first);
        return;
    }
    Process *process = process_new(tree, pid, 0, NULL);
    process->trace_state = TRACE_ON;
    thread_new(process, pid, NULL);
    space_read_name(process->space);
    set_trace_options(tracer, process, pid);
    tracer_plant_probes(tracer, process, first);
    set_trace_options(tracer, process, pid);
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
    Process *process = tree_process(tree, stop->tid);
    if (stop->tid == tree->root || (thread && thread->process->pid == tree->root))
        follow_job_control(tracer, stop);
    if (stop->kind == STOP_DEATH)
        on_death(tracer, thread, stop);
    else if (stop->kind == STOP_EXEC && process && process->trace_state != TRACE_NONE)
        on_exec(tracer, process, stop);
    else if (!thread)
        on_unknown(tracer, stop);
    else if (stop->kind == STOP_SPAWN)
        on_spawn(tracer, thread, stop);
    else if (stop->kind == STOP_SIGNAL)
        on_signal(tracer, thread, stop);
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
