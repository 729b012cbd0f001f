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
} Sentry;

static bool may_be_baton(const SeenThread *thread)
{
    return !thread->doubt && !thread->reported && !thread->wait.timed && thread->wait.owner &&
           (thread->absent_owner || thread->wait.owner == thread->status.local_tid);
}

/* Returns whether its registers show it to be in that wait still. */
static bool recall(SeenThread *thread, const Sentry *sentry, const MachineState *machine)
{
    const ProcCall call = wait_call_from_machine(machine);
    if (thread->reported || !proc_same_call(&call, &sentry->call) ||
        wait_decode(thread->process->layout, thread->tid, &call, machine).owner !=
            sentry->wait.owner)
        return false;
    thread->call = sentry->call;
    thread->wait = sentry->wait;
    thread->status = sentry->status;
    thread->since_us = sentry->since_us;
    return true;
}

/* The others are dying, so the verdict rests on the last glance and on this thread's registers. */
static void judge_exit(Session *session, const Sentry *sentry, const Stop *stop)
{
    MachineState machine;
    if (stop->kind != STOP_EXITING || !WIFEXITED((int)trace_event_message(stop->tid)) ||
        !trace_get_machine(stop->tid, &machine))
        return;
    g_auto(Scene) scene = look_arrange(session);
    SeenThread *thread = scene_thread_by_id(&scene, stop->tid);
    if (!thread || !recall(thread, sentry, &machine))
        return;
    scene.is_final = scene.is_exiting = true;
    scene_solve(&scene);
    hangs_report_at_exit(session, &scene, thread->proof.deadlocked);
}

void sentries_on_stop(Session *session, const Stop *stop)
{
    const Sentry *sentry = g_hash_table_lookup(session->sentries, GINT_TO_POINTER(stop->tid));
    judge_exit(session, sentry, stop);
    if (!sentry->relieved) {
        stop_resume(stop);
        return;
    }
    stop_detach(stop);
    g_hash_table_remove(session->sentries, GINT_TO_POINTER(stop->tid));
}

static void relieve(pid_t tid, Sentry *sentry)
{
    sentry->relieved = true;
    trace_request(PTRACE_INTERRUPT, tid, 0);
}

void sentries_post(Session *session, const Scene *scene)
{
    EACH_POINTER (const SeenThread, thread, scene->threads) {
        const gpointer key = GINT_TO_POINTER(thread->tid);
        Sentry *posted = g_hash_table_lookup(session->sentries, key);
        const bool is_wanted = process_of(thread)->grip == GRIP_NONE &&
                               session->options->probe == PROBE_NONE && may_be_baton(thread);
        const Sentry sentry = {thread->call, thread->wait, thread->status, thread->since_us, false};
        if (is_wanted &&
            (posted || trace_request(PTRACE_SEIZE, thread->tid, PTRACE_O_TRACEEXIT) == 0))
            g_hash_table_insert(session->sentries, key, g_memdup2(&sentry, sizeof sentry));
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
