#include "supervisor/attach.h"

#include "base/each.h"
#include "checkers/checker.h"
#include "supervisor/loop.h"
#include "supervisor/release.h"
#include "supervisor/tracer.h"
#include "tracee/live.h"
#include "tracee/ptrace/refusal.h"

#include <errno.h>
#include <unistd.h>

enum { PROBE_TRIES = 20 };

static pid_t a_living_thread(pid_t pid)
{
    g_autoptr(GArray) tids = proc_numbers("%d/task", pid);
    EACH (const int, tid, tids) {
        ProcStatus status;
        if (proc_status(*tid, &status) && status.has_memory)
            return *tid;
    }
    return 0;
}

static Error *add_root(Session *session)
{
    const pid_t given = session->options->pid;
    ProcStatus status;
    if (!proc_status(given, &status))
        return error_new(NULL, "no such process: %d", given);
    const pid_t pid = status.process, tid = a_living_thread(pid);
    if (!tid && status.state == 'Z')
        return error_new(
            "look at its parent instead",
            "process %d is a zombie: it has ended, and process %d has yet to wait for it", pid,
            status.parent);
    if (!tid)
        return error_new(
            NULL, "process %d is a kernel thread, which has no locks that dlwatch can read", pid);
    if (pid == getpid())
        return error_new(NULL, "process %d is this dlwatch", pid);
    if (proc_is_forbidden(tid))
        return refusal_explain(pid, EACCES, false);
    session->root = pid;
    process_new(session, pid, 0, memory_new(session, pid, live_target_new(pid)))->start_time =
        proc_start_time(pid);
    return NULL;
}

static void finish(Session *session)
{
    if (session->to_be_killed)
        release_kill_all(session);
    else
        release_all(session, false);
}

void attach_look(Session *session)
{
    if ((session->failure = add_root(session)))
        return;
    report_begin(session->report);
    hangs_look_once(session);
    finish(session);
}

/* Threads that a seized thread starts come by themselves; the others need another pass. */
static Error *seize(Process *process)
{
    for (bool more = true; more;) {
        g_autoptr(GArray) tids = proc_numbers("%d/task", process->pid);
        more = false;
        EACH (const int, tid, tids) {
            ProcStatus status;
            if (thread_find(process->session, *tid))
                continue;
            if (trace_request(PTRACE_SEIZE, *tid, FOLLOW_TREE) == 0) {
                process->trace_state = TRACE_ON;
                thread_new(process, *tid, NULL);
                more = true;
                continue;
            }
            const int cause = errno;
            if (proc_status(*tid, &status) && status.has_memory && status.tracer != getpid())
                return refusal_explain(*tid, cause, false);
        }
    }
    process->trace_options = FOLLOW_TREE;
    return NULL;
}

/* Planting borrows a thread, and for a moment all may be at stops that have to be served first. */
static void plant_probes(Session *session)
{
    for (bool pending = true; pending && !session->over;) {
        g_autoptr(GList) pids = g_hash_table_get_keys(session->processes);
        pending = false;
        for (const GList *link = pids; link; link = link->next) {
            events_dispatch_ready(session);
            probes_serve();
            Process *process = process_find(session, GPOINTER_TO_INT(link->data));
            if (!process || process->memory->pid != process->pid ||
                process->memory->probe_tries == 0)
                continue;
            process->memory->probe_tries--;
            layout_refresh(process->memory->layout);
            events_plant_probes(process, NULL);
            pending = true;
        }
    }
}

static void watch_process(Session *session, Process *process)
{
    g_autoptr(Error) error = seize(process);
    space_read_name(process->memory);
    if (!error) {
        process->memory->probe_tries = PROBE_TRIES;
        return;
    }
    if (process->trace_state == TRACE_ON)
        release_soon(process);
    if (process->pid == session->root)
        session->failure = g_steal_pointer(&error);
    else
        report_remark(session->report, REMARK_BLIND, "%s: only hangs are found there",
                      error->cause);
}

void attach_watch(Session *session)
{
    if ((session->failure = add_root(session)))
        return;
    if (session->options->probe == PROBE_TRAP)
        report_remark(session->report, REMARK_BLIND,
                      "with --probe=trap the target cannot survive if dlwatch is killed; leave it "
                      "out to be safe");
    processes_discover(session, false);
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    EACH_POINTER (Process, process, processes)
        if (session->options->probe != PROBE_NONE && !session->failure)
            watch_process(session, process);
    if (!session->failure) {
        report_begin(session->report);
        plant_probes(session);
        loop_run(session);
    }
    finish(session);
}

void attach_core(Session *session)
{
    static Core core; /* findings refer to it until we exit */
    if ((session->failure =
             core_open(session->options->core_path, session->options->core_program, &core)))
        return;
    report_begin(session->report);
    EACH_POINTER (const char, path, core.missing_files)
        report_remark(session->report, REMARK_BLIND,
                      "%s is gone or has changed since the dump, so its frames have no names; "
                      "restore it, or name the program after the core",
                      path);
    session->root = core.target->pid;
    AddressSpace *memory = memory_new(session, session->root, core.target);
    g_strlcpy(memory->name, core.name, sizeof memory->name);
    g_free(memory->command_line);
    memory->command_line = g_strdup(core.command_line);
    Process *process = process_new(session, session->root, 0, memory);
    process_sample_free(process->sample);
    process->sample = process_sample_from_core(&core, memory->layout, process);
    hangs_look_once(session);
}
