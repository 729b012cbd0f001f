#include "supervisor/queries.h"

#include "supervisor/callers.h"
#include "supervisor/execs.h"
#include "supervisor/privilege.h"
#include "supervisor/programs.h"

#include <unistd.h>

static News on_event(void *context, Thread *thread, const Event *event)
{
    return checkers_on_event(((const Tracer *)context)->checkers, thread, event);
}

static Reply on_query(void *context, Thread *thread, const Query *query)
{
    /* The child of a vfork exits with its parent's record, and ends nothing of that. */
    return thread->vfork_child
               ? REPLY_YES
               : checkers_on_query(((const Tracer *)context)->checkers, thread, query);
}

static ThreadHistory *on_spawn(void *context, Thread *creator, const Event *event)
{
    on_event(context, creator, event);
    return history_spawn(creator->history, event);
}

static void drop_origin(ThreadHistory *origin)
{
    history_end_thread(origin, NULL);
}

/* Negative if the thread has ended before we could tell. */
static pid_t id_of(Process *process, const NewThread *started)
{
    ProcStatus status;
    if (started->is_leader)
        return process->pid;
    if (!process->local_pid)
        process->local_pid = proc_status(process->pid, &status) ? status.local_tid : process->pid;
    if (started->libc_tid == process->local_pid)
        return process->pid;
    const pid_t tid = process->local_pid == process->pid
                          ? started->libc_tid
                          : caller_find_in_process(process, started->libc_tid);
    return tid ? tid : -started->libc_tid;
}

static Thread *on_thread_start(void *context, AddressSpace *space, const NewThread *started)
{
    const ProcessTree *tree = ((const Tracer *)context)->run->tree;
    Process *process = tree_process(tree, space->pid);
    const pid_t tid = process ? id_of(process, started) : 0;
    Thread *thread = tree_thread(tree, tid);
    if (thread && thread->process->space != space)
        thread = NULL;
    /* An id may come round again before we have noticed the end of its last thread. */
    if (thread && thread->probes && thread->process->trace_state == TRACE_NONE)
        thread_end(g_steal_pointer(&thread), true);
    if (!thread && process && process->space == space && process->trace_state == TRACE_NONE)
        thread = thread_new(process, tid, started->origin);
    else if (thread && !thread->history->space && started->origin)
        thread_set_history(thread, started->origin);
    else if (started->origin)
        drop_origin(started->origin);
    if (!thread || thread->history->space)
        return NULL;
    if (!*thread->history->identity->name)
        proc_thread_name(tid, thread->history->identity->name);
    thread->probes = started->probes;
    history_record_thread(thread->history, space->history, started->handle,
                          (uint32_t)started->libc_tid);
    return thread;
}

/* A traced thread lasts until its death is reported, but has no more events. */
static void on_thread_end(void *context G_GNUC_UNUSED, Thread *thread)
{
    if (thread->process->trace_state == TRACE_NONE)
        thread_end(thread, true);
    else
        thread_end_probes(thread);
}

static const Probes *on_connect(void *context, const Caller *caller, ForkPoint *fork)
{
    const Tracer *tracer = context;
    const Run *run = tracer->run;
    const pid_t pid = caller_find_fork(run->tree, caller);
    Process *process = pid ? tree_adopt(run->tree, pid) : NULL;
    if (!process && proc_is_forbidden(caller->tid ? caller->tid : caller->libc_tid)) {
        char name[THREAD_NAME_SIZE] = "";
        proc_thread_name(caller->tid ? caller->tid : caller->libc_tid, name);
        report_remark(
            run->report, REMARK_BLIND,
            "%s: its forks are another user's or undumpable, so they are not watched; run "
            "dlwatch with CAP_SYS_PTRACE",
            name);
    }
    if (!process || outcome_phase(run->outcome) == PHASE_CLOSING)
        return NULL;
    /* A traced fork has had its probes since its first stop. */
    if (!process->space->probes && process->trace_state == TRACE_NONE) {
        space_read_name(process->space);
        programs_fork_probes(tracer, process, fork);
    }
    return process->space->probes;
}

static pid_t on_vfork(void *context, const Caller *caller)
{
    ProcessTree *tree = ((const Tracer *)context)->run->tree;
    const pid_t tid = caller_find_thread(tree, caller);
    return tid && tgkill(tid, tid, 0) == 0 && tree_adopt(tree, tid) ? tid : 0;
}

static void remark_unattached(const Tracer *tracer, pid_t tid)
{
    ProcStatus status;
    if (proc_status(tid, &status) && status.has_memory)
        report_remark(tracer->run->report, REMARK_BLIND,
                      status.tracer
                          ? "%s: it has a tracer of its own, so in what it runs, only "
                            "hangs are found"
                          : "%s: it is another user's or undumpable, so what it runs is "
                            "attached to late, if at all; run dlwatch with CAP_SYS_PTRACE",
                      status.name);
}

static bool on_exec(void *context, const Caller *caller, const Exec *exec)
{
    const Tracer *tracer = context;
    const Run *run = tracer->run;
    const pid_t tid = caller_find_thread(run->tree, caller);
    const Thread *known = tree_thread(run->tree, tid);
    if ((known && known->process->trace_state != TRACE_NONE) ||
        outcome_phase(run->outcome) == PHASE_CLOSING)
        return false;
    g_autofree char *privileged =
        tid ? privilege_lost_at_exec(tid, exec->folder, exec->path) : NULL;
    if (privileged) {
        execs_remark_privileged(tracer, privileged);
        return false;
    }
    ThreadHistory *creator = exec->thread ? exec->thread->history : exec->origin;
    if (tid && execs_attach(tracer, tid, history_start_thread(run->history, creator)))
        return true;
    if (tid || proc_is_forbidden(caller->tid))
        remark_unattached(tracer, tid ? tid : caller->tid);
    return false;
}

static void on_exec_failed(void *context, const Caller *caller)
{
    const Tracer *tracer = context;
    execs_cancel(tracer, caller_find_thread(tracer->run->tree, caller));
}

static bool on_upcoming(Thread *thread, size_t depth, Address lock, LockMode mode)
{
    return history_prefetch(thread->history, depth, lock, mode);
}

static void on_code_loaded(void *context, AddressSpace *space)
{
    const Tracer *tracer = context;
    Thread *first = tree_thread(tracer->run->tree, space->pid);
    if (first)
        tracer_announce(tracer, first, EVENT_CODE_LOADED);
}

static void on_blind(void *context, AddressSpace *space, const char *what)
{
    space_remark_blind(space, ((const Tracer *)context)->run->report, what);
}

ProbeHandlers queries_handlers(Tracer *tracer)
{
    return (ProbeHandlers){on_event,       on_query,   on_spawn,    drop_origin, on_thread_start,
                           on_thread_end,  on_connect, on_vfork,    on_exec,     on_exec_failed,
                           on_code_loaded, on_blind,   on_upcoming, tracer};
}
