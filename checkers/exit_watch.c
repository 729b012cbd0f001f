#include "checkers/exit_watch.h"

struct ExitWatch {
    GHashTable *waits; /* tid -> WatchedWait */
    void (*on_stop)(void *context, const Stop *stop);
    void *context;
};

typedef struct {
    ProcCall call;
    Wait wait;
    ProcStatus status;
    uint64_t number;
    int64_t since_us;
    bool is_ending; /* it is let go at its next stop, which may yet be its exit */
} WatchedWait;

ExitWatch *exit_watch_new(void (*on_stop)(void *context, const Stop *stop), void *context)
{
    const ExitWatch watch = {g_hash_table_new_full(NULL, NULL, NULL, g_free), on_stop, context};
    return g_memdup2(&watch, sizeof watch);
}

void exit_watch_free(ExitWatch *watch)
{
    g_hash_table_unref(watch->waits);
    g_free(watch);
}

bool exit_watch_restore_wait(const ExitWatch *watch, ThreadSample *thread)
{
    const WatchedWait *watched = g_hash_table_lookup(watch->waits, GINT_TO_POINTER(thread->tid));
    MachineState machine;
    if (!machine_read(thread->tid, &machine))
        return false;
    const ProcCall call = proc_call_from_machine(&machine);
    if (!proc_same_call(&call, &watched->call) ||
        wait_decode(thread->process->layout, thread->tid, &call, &machine).owner !=
            watched->wait.owner)
        return false;
    thread->call = watched->call;
    thread->wait = watched->wait;
    thread->status = watched->status;
    thread->wait_number = watched->number;
    thread->since_us = watched->since_us;
    return true;
}

bool exit_watch_on_stop(ExitWatch *watch, const Stop *stop)
{
    const WatchedWait *watched = g_hash_table_lookup(watch->waits, GINT_TO_POINTER(stop->tid));
    if (!watched)
        return false;
    watch->on_stop(watch->context, stop);
    if (stop->kind != STOP_DEATH && !watched->is_ending) {
        stop_resume(stop);
        return true;
    }
    if (stop->kind != STOP_DEATH)
        stop_detach(stop);
    return g_hash_table_remove(watch->waits, GINT_TO_POINTER(stop->tid));
}

static void ask_to_stop(pid_t tid, WatchedWait *watched)
{
    watched->is_ending = true;
    trace_request(PTRACE_INTERRUPT, tid, 0);
}

void exit_watch_update(ExitWatch *watch, const ThreadSample *thread, bool is_reported)
{
    const gpointer key = GINT_TO_POINTER(thread->tid);
    const Wait *wait = &thread->wait;
    WatchedWait *watched = g_hash_table_lookup(watch->waits, key);
    const bool is_wanted =
        !is_reported && !thread->conclusion->doubt && !wait->timed && wait->owner &&
        (thread->conclusion->absent_owner || wait->owner == thread->status.local_tid);
    if (is_wanted &&
        (watched || trace_request(PTRACE_SEIZE, thread->tid, PTRACE_O_TRACEEXIT) == 0)) {
        const WatchedWait latest = {thread->call,     *wait, thread->status, thread->wait_number,
                                    thread->since_us, false};
        g_hash_table_insert(watch->waits, key, g_memdup2(&latest, sizeof latest));
    } else if (watched) {
        ask_to_stop(thread->tid, watched);
    }
}

void exit_watch_end(ExitWatch *watch)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(watch->waits);
    for (const GList *link = tids; link; link = link->next) {
        const pid_t tid = GPOINTER_TO_INT(link->data);
        Stop stop;
        ask_to_stop(tid, g_hash_table_lookup(watch->waits, link->data));
        if (stops_await(tid, g_get_monotonic_time() + G_USEC_PER_SEC, &stop))
            exit_watch_on_stop(watch, &stop);
    }
}
