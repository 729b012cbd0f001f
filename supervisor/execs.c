#include "supervisor/execs.h"

#include "base/each.h"

#include <errno.h>

enum { STOP_WITHIN_US = G_USEC_PER_SEC };

typedef struct {
    ThreadHistory *origin;
    int64_t since_us;
    pid_t pid; /* 0 until it has been prepared */
    bool is_cancelled;
} PendingExec;

static void free_exec(void *data)
{
    PendingExec *exec = data;
    if (exec->origin)
        history_end_thread(exec->origin, NULL);
    g_free(exec);
}

GHashTable *execs_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_exec);
}

bool execs_attach(const Tracer *tracer, pid_t tid, ThreadHistory *origin)
{
    PendingExec *exec = g_new(PendingExec, 1);
    *exec = (PendingExec){origin, g_get_monotonic_time(), 0, false};
    const bool is_attached =
        trace_request(PTRACE_SEIZE, tid, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0;
    const int cause = errno;
    if (is_attached || g_hash_table_contains(tracer->execs, GINT_TO_POINTER(tid))) {
        g_hash_table_insert(tracer->execs, GINT_TO_POINTER(tid), exec);
        return true;
    }
    free_exec(exec);
    errno = cause;
    return false;
}

void execs_remark_privileged(const Tracer *tracer, const char *name)
{
    report_remark(tracer->run->report, REMARK_BLIND,
                  "%s: it is set-uid or otherwise privileged, so it is not watched; run dlwatch as "
                  "root to watch it",
                  name);
}

/* Nothing tells us when an untraced process ends, and its arena is worth having for the next. */
static void end_recent_processes(ProcessTree *tree, pid_t newcomer)
{
    enum { REMEMBERED = 8 };
    static pid_t recent[REMEMBERED];
    static unsigned next;
    for (size_t i = 0; i < REMEMBERED; i++) {
        Process *process = recent[i] == newcomer ? NULL : tree_process(tree, recent[i]);
        if (process && process->trace_state == TRACE_NONE && process->pid != tree->root &&
            !proc_cpu_time(process->pid))
            process_end(process);
    }
    recent[next++ % REMEMBERED] = newcomer;
    probes_collect(false);
}

void execs_prepare(const Tracer *tracer)
{
    ProcessTree *tree = tracer->run->tree;
    GHashTableIter each;
    g_hash_table_iter_init(&each, tracer->execs);
    for (gpointer tid, value; g_hash_table_iter_next(&each, &tid, &value);) {
        PendingExec *exec = value;
        const Thread *thread = tree_thread(tree, GPOINTER_TO_INT(tid));
        ProcStatus status;
        if (exec->pid)
            continue;
        exec->pid =
            thread && tgkill(thread->process->pid, thread->tid, 0) == 0  ? thread->process->pid
            : tgkill(GPOINTER_TO_INT(tid), GPOINTER_TO_INT(tid), 0) == 0 ? GPOINTER_TO_INT(tid)
            : proc_status(GPOINTER_TO_INT(tid), &status)                 ? status.process
                                                                         : -1;
        if (exec->pid > 0)
            tree_adopt(tree, exec->pid);
        end_recent_processes(tree, exec->pid);
    }
}

bool execs_is_pending(const Tracer *tracer, pid_t pid)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, tracer->execs);
    for (gpointer exec; g_hash_table_iter_next(&each, NULL, &exec);)
        if (((const PendingExec *)exec)->pid == pid)
            return true;
    return false;
}

bool execs_complete(const Tracer *tracer, pid_t former_tid, ThreadHistory **origin)
{
    PendingExec *exec = g_hash_table_lookup(tracer->execs, GINT_TO_POINTER(former_tid));
    if (exec)
        *origin = g_steal_pointer(&exec->origin);
    return g_hash_table_remove(tracer->execs, GINT_TO_POINTER(former_tid));
}

bool execs_on_stop(const Tracer *tracer, const Stop *stop)
{
    const PendingExec *exec = g_hash_table_lookup(tracer->execs, GINT_TO_POINTER(stop->tid));
    if (!exec)
        return false;
    if (stop->kind != STOP_DEATH && !exec->is_cancelled) {
        stop_resume(stop);
        return true;
    }
    if (stop->kind != STOP_DEATH)
        stop_detach(stop);
    g_hash_table_remove(tracer->execs, GINT_TO_POINTER(stop->tid));
    return stop->kind != STOP_DEATH;
}

void execs_cancel(const Tracer *tracer, pid_t tid)
{
    PendingExec *exec = g_hash_table_lookup(tracer->execs, GINT_TO_POINTER(tid));
    Stop stop;
    if (!exec || exec->is_cancelled)
        return;
    exec->is_cancelled = true;
    /* A sibling's exec takes the leader's id, and the leader is never heard of again. */
    if (trace_request(PTRACE_INTERRUPT, tid, 0) != 0)
        g_hash_table_remove(tracer->execs, GINT_TO_POINTER(tid));
    else if (stops_await(tid, g_get_monotonic_time() + STOP_WITHIN_US, &stop))
        stop.kind == STOP_EXEC ? stops_put_back(&stop) : (void)execs_on_stop(tracer, &stop);
}

void execs_cancel_older(const Tracer *tracer, int64_t time_us)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(tracer->execs);
    for (const GList *link = tids; link; link = link->next) {
        const PendingExec *exec = g_hash_table_lookup(tracer->execs, link->data);
        if (exec->since_us < time_us)
            execs_cancel(tracer, GPOINTER_TO_INT(link->data));
    }
}
