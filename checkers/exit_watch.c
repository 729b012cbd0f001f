#include "checkers/exit_watch.h"

#include "base/each.h"
#include "checkers/checker.h"
#include "hangs/inspect.h"

#include <sys/wait.h>

/* The wait as it was last seen. A sweep during the exit finds the thread awake, and forgets it. */
typedef struct {
    ProcCall call;
    Wait wait;
    ProcStatus status;
    int64_t since_us;
    bool relieved; /* it is let go at its next stop, which may yet be its exit */
} WatchedWait;

static bool awaits_own_or_gone_owner(const ThreadSample *thread)
{
    return !thread->doubt && !thread->reported && !thread->wait.timed && thread->wait.owner &&
           (thread->absent_owner || thread->wait.owner == thread->status.local_tid);
}

/* Returns whether its registers show it to be in that wait still. */
static bool recall(ThreadSample *thread, const WatchedWait *watched, const MachineState *machine)
{
    const ProcCall call = wait_call_from_machine(machine);
    if (thread->reported || !proc_same_call(&call, &watched->call) ||
        wait_decode(thread->process->layout, thread->tid, &call, machine).owner !=
            watched->wait.owner)
        return false;
    thread->call = watched->call;
    thread->wait = watched->wait;
    thread->status = watched->status;
    thread->since_us = watched->since_us;
    return true;
}

/* The others are dying, so the verdict rests on the last glance and on this thread's registers. */
static void judge_exit(Session *session, const WatchedWait *watched, const Stop *stop)
{
    MachineState machine;
    if (stop->kind != STOP_EXITING || !WIFEXITED((int)trace_event_message(stop->tid)) ||
        !machine_read(stop->tid, &machine))
        return;
    g_auto(TreeSample) tree = look_arrange(session);
    ThreadSample *thread = tree_sample_thread_by_id(&tree, stop->tid);
    if (!thread || !recall(thread, watched, &machine))
        return;
    tree.is_final = tree.is_exiting = true;
    tree_sample_solve(&tree);
    hangs_report_at_exit(session, &tree, thread->proof.deadlocked);
}

void sentries_on_stop(Session *session, const Stop *stop)
{
    const WatchedWait *watched = g_hash_table_lookup(session->sentries, GINT_TO_POINTER(stop->tid));
    judge_exit(session, watched, stop);
    if (!watched->relieved) {
        stop_resume(stop);
        return;
    }
    stop_detach(stop);
    g_hash_table_remove(session->sentries, GINT_TO_POINTER(stop->tid));
}

static void relieve(pid_t tid, WatchedWait *watched)
{
    watched->relieved = true;
    trace_request(PTRACE_INTERRUPT, tid, 0);
}

void sentries_post(Session *session, const TreeSample *tree)
{
    EACH_POINTER (const ThreadSample, thread, tree->threads) {
        const gpointer key = GINT_TO_POINTER(thread->tid);
        WatchedWait *posted = g_hash_table_lookup(session->sentries, key);
        const bool is_wanted = process_of(thread)->trace_state == TRACE_NONE &&
                               session->options->probe == PROBE_NONE &&
                               awaits_own_or_gone_owner(thread);
        const WatchedWait watched = {thread->call, thread->wait, thread->status, thread->since_us,
                                     false};
        if (is_wanted &&
            (posted || trace_request(PTRACE_SEIZE, thread->tid, PTRACE_O_TRACEEXIT) == 0))
            g_hash_table_insert(session->sentries, key, g_memdup2(&watched, sizeof watched));
        else if (posted)
            relieve(thread->tid, posted);
    }
}

void sentries_dismiss(Session *session)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(session->sentries);
    for (const GList *link = tids; link; link = link->next) {
        const pid_t tid = GPOINTER_TO_INT(link->data);
        Stop stop;
        relieve(tid, g_hash_table_lookup(session->sentries, link->data));
        if (stops_await(tid, g_get_monotonic_time() + G_USEC_PER_SEC, &stop))
            sentries_on_stop(session, &stop);
    }
}
