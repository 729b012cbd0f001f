#include "supervisor/tracer.h"

#include "base/each.h"
#include "breakpoints/channel/sleeps.h"
#include "checkers/checker.h"
#include "checkers/exit_watch.h"
#include "checkers/races.h"
#include "history/history.h"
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

static void resume(Thread *thread, const Stop *stop)
{
    if (thread->process->trace_state == TRACE_RELEASING)
        release_thread(thread, stop);
    else
        stop_resume(stop);
}

void events_answer(Thread *thread, bool answer)
{
    if (thread->track && thread->track->kept_waiting)
        reader_reply_late(thread->track, answer);
    if (thread->has_kept_stop) {
        thread->has_kept_stop = false;
        resume(thread, &thread->kept_stop);
    }
}

void events_plant_probes(Process *process, Stop *stop)
{
    const Session *session = process->session;
    const Options *options = session->options;
    AddressSpace *memory = process->memory;
    const ProbeSettings settings = {
        .trap_only = options->probe == PROBE_TRAP,
        .never_trap = !session->launched && options->probe != PROBE_TRAP,
        .promote_when_hot = options->probe == PROBE_AUTO,
        .every_event = session->races != NULL,
        .steered = session->steering != NULL,
        .second_stack = options->second_stack,
        .will_retry = memory->probe_tries > 0,
        .trace_options = process->trace_options,
    };
    memory->probes = probes_new(memory->layout, &settings, stop, memory);
    if (!memory->probes)
        return;
    memory->probe_tries = 0;
    memory->history = history_new(memory, NULL);
    channel_process(memory->probes->channel)->threaded = g_hash_table_size(process->threads) > 1;
    report_remark(session->report, REMARK_DETAIL, "%s: probes are %s", memory->name,
                  probes_use_traps(memory->probes) ? "int3 breakpoints" : "jumps to the recorder");
}

static void start_thread(Thread *thread, const Thread *creator, const Spawn *spawn, Stop *first)
{
    AddressSpace *memory = thread->process->memory;
    MachineState machine;
    races_arm(thread);
    /* A thread that shares its creator's thread pointer cannot be told from it. */
    if (!memory->probes || memory->probes->removed || !spawn->own_thread_pointer ||
        !machine_read(thread->tid, &machine))
        return;
    channel_process(memory->probes->channel)->threaded = true;
    memory->probes->channel->injector.stop = first;
    thread_start_track(thread, address_value(machine_thread_handle(&machine)),
                       thread_local_id(creator, thread->tid));
    memory->probes->channel->injector.stop = NULL;
}

static AddressSpace *fork_memory(const AddressSpace *parent, pid_t pid)
{
    AddressSpace *memory = memory_new(parent->session, pid, live_target_new(pid));
    memcpy(memory->name, parent->name, sizeof memory->name);
    g_free(memory->command_line);
    memory->command_line = g_strdup(parent->command_line);
    memory->foreign = parent->foreign;
    /* The child may be gone before anything makes us read its own list. */
    if (parent->target->mappings)
        memory->target->mappings = g_array_ref(parent->target->mappings);
    return memory;
}

static void fork_probes(Thread *child, const Thread *forker, Stop *first)
{
    Process *process = child->process;
    AddressSpace *memory = process->memory;
    const AddressSpace *parent = forker->process->memory;
    forker = forker->lender ? forker->lender : forker;
    child->history->identity->continues = identity_ref(forker->history->identity);
    if (!parent->probes && parent->probe_tries == 0)
        return;
    if (parent->probes)
        parent->probes->channel->arena->may_stay_mapped = true;
    if (parent->probes && probes_are_injected(parent->probes) && proc_is_forbidden(child->tid)) {
        space_remark_blind(memory, "its forks are another user's or undumpable, so they are not "
                                   "watched; run dlwatch with CAP_SYS_PTRACE");
        return;
    }
    /* It was forked while we were still attaching to its parent. */
    if (!parent->probes || !probes_were_inherited(parent->probes, memory->target)) {
        layout_refresh(memory->layout);
        events_plant_probes(process, first);
        return;
    }
    memory->probes =
        probes_fork(parent->probes, memory->layout, process->trace_options, first, memory);
    if (!memory->probes)
        return;
    memory->history = history_new(memory, parent);
    races_fork(memory, parent);
    races_arm(child);
    memory->probes->channel->injector.stop = first;
    if (forker->track)
        thread_start_track(child, forker->track->thread_pointer, thread_local_id(NULL, child->tid));
    if (child->track) {
        track_inherit(child->track, forker->track);
        if (memory->probes->map.libc == LIBC_GLIBC)
            track_state(child->track)->inherited_tid = (uint32_t)wait_thread_id_at(
                memory->target, address_of(child->track->thread_pointer));
    }
    memory->probes->channel->injector.stop = NULL;
}

static Thread *start_process(Thread *forker, pid_t pid, const Spawn *spawn, Stop *first)
{
    Process *parent = forker->process;
    AddressSpace *memory =
        spawn->shares_memory ? space_ref(parent->memory) : fork_memory(parent->memory, pid);
    Process *process =
        process_new(parent->session, pid, spawn->is_sibling ? parent->parent : parent->pid, memory);
    process->trace_state = parent->trace_state == TRACE_RELEASING ? TRACE_RELEASING : TRACE_ON;
    process->trace_options = parent->trace_options;
    Thread *thread = thread_new(process, pid, forker);
    if (!spawn->shares_memory) {
        fork_probes(thread, forker, first);
    } else if (spawn->own_thread_pointer) {
        start_thread(thread, NULL, spawn, first);
    } else if (spawn->suspends_parent) {
        thread->lender = forker;
        forker->vfork_child = pid;
    }
    process_set_trace_options(process, pid);
    return thread;
}

static bool await_first_stop(Session *session, pid_t tid, Stop *first)
{
    const EarlyStop *early = g_hash_table_lookup(session->early_stops, GINT_TO_POINTER(tid));
    if (!early)
        return (kill(tid, 0) == 0 || errno != ESRCH) &&
               stops_await(tid, g_get_monotonic_time() + FIRST_STOP_WITHIN_US, first);
    *first = early->stop;
    return g_hash_table_remove(session->early_stops, GINT_TO_POINTER(tid));
}

static void on_spawn(Thread *creator, const Stop *stop)
{
    Process *process = creator->process;
    Spawn spawn = spawn_read(stop, process->memory->target);
    if (thread_find(process->session, spawn.tid) && process_find(process->session, spawn.tid) &&
        !process_find(process->session, spawn.tid)->parent)
        spawn.tid = 0; /* it was adopted while its creator was slow to stop */
    Stop first;
    if (creator->track)
        reader_drain(creator->track->channel->arena);
    races_settle(creator);
    Thread *child = spawn.is_thread && spawn.tid ? thread_new(process, spawn.tid, creator) : NULL;
    if (child && creator->track)
        life_pass_on_start_gates(creator, child->history);
    if (creator->track)
        track_start_epoch(creator->track);
    /* A new thread needs nothing more from its creator, which can go on meanwhile. */
    if (child)
        resume(creator, stop);
    const bool started = spawn.tid && await_first_stop(process->session, spawn.tid, &first);
    if (child && started)
        start_thread(child, creator, &spawn, &first);
    else if (child)
        thread_free(g_steal_pointer(&child), NULL);
    else if (started)
        child = start_process(creator, spawn.tid, &spawn, &first);
    if (child)
        resume(child, &first);
    if (!spawn.is_thread || !spawn.tid)
        resume(creator, stop);
}

static void on_exec(Process *process, Stop *stop)
{
    Session *session = process->session;
    const pid_t former_tid = (pid_t)trace_event_message(stop->tid);
    Thread *former = thread_find(session, former_tid);
    restart_forget(former_tid);
    if (process->memory->probes)
        reader_drain(process->memory->probes->channel->arena);
    timers_exec(process->timers);
    /* The new thread comes after the old one, but must outlive the old memory. */
    Thread heir = {.tid = process->pid, .process = process};
    heir.history = life_new(&heir, former ? former->history : NULL);
    process_replace_memory(process,
                           memory_new(session, process->pid, live_target_new(process->pid)));
    live_target_set_followed(process->memory->target, true);
    Thread *thread = thread_new(process, process->pid, &heir);
    life_end(&heir, NULL);
    space_read_name(process->memory);
    session->execs++;
    report_begin(session->report);
    MachineState machine;
    process->memory->foreign = machine_read(stop->tid, &machine) && !machine_is_native(&machine);
    if (process->trace_state != TRACE_RELEASING && privilege_restore(process, stop))
        release_begin(process);
    if (process->trace_state != TRACE_RELEASING && !session->closing) {
        events_plant_probes(process, stop);
        races_on_code_loaded(process->memory, true);
    }
    process_set_trace_options(process, stop->tid);
    resume(thread, stop);
}

static void on_signal(Thread *thread, Stop *stop)
{
    Probes *probes = thread->process->memory->probes;
    const bool was_promoted = probes && probes_are_injected(probes);
    const SignalVerdict verdict = probes ? probes_on_signal(probes, stop) : SIGNAL_IS_THEIRS;
    if (probes && probes_are_injected(probes) && !was_promoted)
        report_remark(thread->process->session->report, REMARK_DETAIL,
                      "%s: hot breakpoints were promoted to jumps", thread->process->memory->name);
    if (verdict == SIGNAL_IS_THEIRS)
        races_on_signal(thread, stop);
    ThreadSample *sample =
        stop->signo ? process_sample_thread(thread->process->sample, thread->tid) : NULL;
    if (sample)
        sample->signals++;
    if (stop->signo && thread->track && probes && !probes->removed)
        stop->in_call_for_us = sleeps_time_so_far(thread->track, thread->tid);
    thread->has_kept_stop = verdict == SIGNAL_KEEP_WAITING;
    if (thread->has_kept_stop)
        thread->kept_stop = *stop;
    else
        resume(thread, stop);
}

static void on_death(Session *session, Thread *thread, const Stop *stop)
{
    if (stop->tid == session->root && !session->root_ended) {
        session->root_ended = session->over = true;
        session->root_status = stop->status;
    }
    g_hash_table_remove(session->early_stops, GINT_TO_POINTER(stop->tid));
    g_hash_table_remove(session->sentries, GINT_TO_POINTER(stop->tid));
    if (thread)
        thread_free(thread, stop->name);
    Process *process = process_find(session, stop->tid);
    if (process)
        process_free(process);
}

static void on_unknown(Session *session, const Stop *stop)
{
    if (g_hash_table_contains(session->sentries, GINT_TO_POINTER(stop->tid))) {
        sentries_on_stop(session, stop);
    } else if (stop->tid != session->root) {
        const EarlyStop early = {*stop, g_get_monotonic_time()};
        g_hash_table_insert(session->early_stops, GINT_TO_POINTER(stop->tid),
                            g_memdup2(&early, sizeof early));
    } else {
        stop_detach(stop);
    }
}

/* Its own memory is all that we know of it, so it starts with probes of its own. */
static void adopt(Session *session, Stop *first)
{
    ProcStatus status;
    if (!proc_status(first->tid, &status) || status.process != first->tid ||
        process_find(session, first->tid)) {
        stop_detach(first);
        return;
    }
    Process *process = process_new(session, first->tid, 0,
                                   memory_new(session, first->tid, live_target_new(first->tid)));
    process->trace_state = TRACE_ON;
    Thread *thread = thread_new(process, first->tid, NULL);
    space_read_name(process->memory);
    process_set_trace_options(process, first->tid);
    events_plant_probes(process, first);
    process_set_trace_options(process, thread->tid);
    stop_resume(first);
}

void events_adopt_strays(Session *session, int64_t older_than_us)
{
    if (g_hash_table_size(session->early_stops) == 0)
        return;
    /* However long we were busy, a creator's stop is heard first. */
    const int64_t limit = g_get_monotonic_time() - older_than_us;
    events_dispatch_ready(session);
    g_autoptr(GList) tids = g_hash_table_get_keys(session->early_stops);
    for (const GList *link = tids; link; link = link->next) {
        EarlyStop early = *(const EarlyStop *)g_hash_table_lookup(session->early_stops, link->data);
        if (early.since_us <= limit && g_hash_table_remove(session->early_stops, link->data))
            adopt(session, &early.stop);
    }
}

static void follow_job_control(Session *session, const Stop *stop)
{
    if (stop->kind == STOP_SIGNAL && stop->signo == SIGCONT)
        session->stopped_by = 0;
    if (stop->kind != STOP_GROUP || session->stopped_by)
        return;
    /* The rest of the job gets a moment to stop first. */
    session->stopped_by = stop->signo;
    session->next_sweep_us = MIN(session->next_sweep_us, g_get_monotonic_time() + FIRST_SWEEP_US);
}

void events_dispatch(Session *session, Stop *stop)
{
    Thread *thread = thread_find(session, stop->tid);
    Process *process = process_find(session, stop->tid);
    if (stop->tid == session->root || (thread && thread->process->pid == session->root))
        follow_job_control(session, stop);
    if (stop->kind == STOP_DEATH)
        on_death(session, thread, stop);
    else if (stop->kind == STOP_EXEC && process && process->trace_state != TRACE_NONE)
        on_exec(process, stop);
    else if (!thread)
        on_unknown(session, stop);
    else if (stop->kind == STOP_SPAWN)
        on_spawn(thread, stop);
    else if (stop->kind == STOP_SIGNAL)
        on_signal(thread, stop);
    else
        resume(thread, stop);
}

bool events_dispatch_ready(Session *session)
{
    stops_collect();
    return events_dispatch_queued(session);
}

bool events_dispatch_queued(Session *session)
{
    bool any = false;
    for (Stop stop; stops_next(&stop); any = true)
        events_dispatch(session, &stop);
    return any;
}
