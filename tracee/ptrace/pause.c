#include "tracee/ptrace/pause.h"

#include "base/each.h"
#include "tracee/ptrace/restart.h"

enum { STOP_WITHIN_US = 500000, STOP_WITHIN_US_EACH = 1000 };

static PauseState interrupt(Paused *thread)
{
    if (machine_read(thread->tid, &thread->machine))
        return PAUSE_FOUND;
    if (trace_request(PTRACE_INTERRUPT, thread->tid, 0) == 0)
        return PAUSE_TRACED;
    if (trace_request(PTRACE_SEIZE, thread->tid, PTRACE_O_TRACESYSGOOD) == 0 &&
        trace_request(PTRACE_INTERRUPT, thread->tid, 0) == 0)
        return PAUSE_BORROWED;
    return PAUSE_FAILED;
}

static bool is_at_our_stop(const Paused *thread)
{
    return thread->state == PAUSE_TRACED || thread->state == PAUSE_BORROWED;
}

GArray *pause_threads(const GArray *tids)
{
    GArray *paused = g_array_sized_new(false, false, sizeof(Paused), tids->len);
    EACH (const pid_t, tid, tids) {
        Paused thread = {.tid = *tid};
        thread.state = interrupt(&thread);
        g_array_append_val(paused, thread);
    }
    const int64_t deadline =
        g_get_monotonic_time() + STOP_WITHIN_US + (int64_t)tids->len * STOP_WITHIN_US_EACH;
    EACH (Paused, thread, paused) {
        if (is_at_our_stop(thread) && !(stops_await(thread->tid, deadline, &thread->stop) &&
                                        machine_read(thread->tid, &thread->machine)))
            thread->state = PAUSE_FAILED;
        /* At once, so that it is in order even if we are killed during the pause. */
        else if (is_at_our_stop(thread) && thread->stop.kind == STOP_INTERRUPT)
            restart_repair(&thread->stop);
    }
    return paused;
}

GArray *pause_thread(pid_t tid)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof tid);
    g_array_append_val(tids, tid);
    return pause_threads(tids);
}

bool pause_can_lend(Paused *thread)
{
    if (thread->state == PAUSE_FOUND && stops_await(thread->tid, 0, &thread->stop))
        thread->state = PAUSE_CLAIMED;
    return (is_at_our_stop(thread) || thread->state == PAUSE_CLAIMED) &&
           thread->stop.kind == STOP_INTERRUPT;
}

void pause_end(GArray *paused)
{
    EACH (const Paused, thread, paused) {
        if (thread->state == PAUSE_BORROWED)
            stop_detach(&thread->stop);
        else if (thread->state == PAUSE_TRACED && thread->stop.kind == STOP_INTERRUPT)
            stop_resume(&thread->stop);
        else if (thread->state == PAUSE_TRACED || thread->state == PAUSE_CLAIMED)
            stops_put_back(&thread->stop);
    }
    g_array_unref(paused);
}
