#include "supervisor/loop.h"

#include "base/each.h"
#include "breakpoints/channel/sleeps.h"
#include "checkers/checker.h"
#include "checkers/prediction.h"
#include "checkers/provoke.h"
#include "checkers/races.h"
#include "supervisor/release.h"
#include "supervisor/signals.h"
#include "supervisor/tracer.h"
#include "tracee/ptrace/restart.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

/* Stops and questions come in bursts, and waking a sleeping core costs more than serving one. */
enum { LINGER_US = 60 };
enum { ADOPT_AFTER_US = 200000 };
/* A sandboxed recorder cannot wake us, so for a while after any question we look often. */
enum { EAGER_POLL_US = 500, EAGER_FOR_US = 100000, SLOWEST_POLL_US = 20000 };

static bool has_spare_core(void)
{
    static int cores;
    cpu_set_t set;
    if (!cores)
        cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 2;
    return cores > 1;
}

static bool serve_once(Session *session)
{
    stops_collect_signalled();
    const bool stopped = events_dispatch_queued(session);
    const bool asked = probes_serve();
    release_advance(session);
    return stopped || asked;
}

/* When the target needs our core to get to its next stop, lingering only delays it. So after each
 * miss in a row, twice as many chances are passed up. */
static bool linger(void)
{
    enum { MOST_PASSED_UP = 64 };
    static unsigned to_pass_up, after_miss;
    if (to_pass_up > 0) {
        to_pass_up--;
        return false;
    }
    const int64_t until = g_get_monotonic_time() + LINGER_US;
    probes_set_polling(true);
    do
        stops_collect_signalled();
    while (!stops_queued() && !probes_have_queries() && g_get_monotonic_time() < until);
    const bool hit = stops_queued() || probes_have_queries();
    to_pass_up = hit ? 0 : after_miss;
    after_miss = hit ? 0 : MIN(2 * after_miss + 1, MOST_PASSED_UP);
    return hit;
}

static bool any_sandboxed(void)
{
    EACH_POINTER (const Arena, arena, arenas())
        EACH_POINTER (const Channel, channel, arena->channels)
            if (channel_process(channel)->sandboxed)
                return true;
    return false;
}

static void sleep_until(Session *session, int64_t until_us, int64_t last_busy_us)
{
    const int64_t now = g_get_monotonic_time();
    int64_t span = MIN(until_us, restart_expire(now)) - now;
    probes_set_polling(false);
    if (any_sandboxed())
        span = MIN(span, now - last_busy_us < EAGER_FOR_US ? EAGER_POLL_US : SLOWEST_POLL_US);
    if (stops_may_be_ready() || probes_have_queries())
        span = 0;
    struct pollfd sources[] = {{signals_fd(), POLLIN, 0}, {arena_wakeup_fd(), POLLIN, 0}};
    span = MAX(span, 0);
    ppoll(sources, G_N_ELEMENTS(sources),
          &(struct timespec){span / G_USEC_PER_SEC, span % G_USEC_PER_SEC * 1000}, NULL);
    eventfd_t rings;
    if (sources[0].revents)
        signals_serve(session);
    if (sources[1].revents)
        eventfd_read(sources[1].fd, &rings);
}

static void serve_until(Session *session, int64_t until_us)
{
    static int64_t last_busy_us;
    for (;;) {
        const bool busy = serve_once(session);
        const int64_t now = g_get_monotonic_time();
        until_us = MIN(until_us, session->next_sweep_us);
        last_busy_us = busy ? now : last_busy_us;
        if (session->over || now >= until_us)
            break;
        if (!(busy && has_spare_core() && linger()))
            sleep_until(session, until_us, last_busy_us);
    }
    probes_set_polling(false);
    signals_serve(session);
}

static void tick(Session *session)
{
    if (g_get_monotonic_time() >= session->next_sweep_us) {
        stops_collect(); /* so that nothing rests on SIGCHLD alone */
        EACH_POINTER (Arena, arena, arenas()) {
            reader_drain(arena);
            sleeps_note(arena);
        }
        hangs_sweep(session);
        predictions_flush_due(session->predictions);
        races_flush(session->races);
        events_adopt_strays(session, ADOPT_AFTER_US);
        signals_mirror_stop(session);
    }
    if (!session->over && g_get_monotonic_time() >= session->deadline_us)
        hangs_time_out(session);
}

void loop_run(Session *session)
{
    session->next_sweep_us = g_get_monotonic_time() + FIRST_SWEEP_US;
    while (!session->over) {
        int64_t until = MIN(session->next_sweep_us, session->deadline_us);
        if (session->steering)
            until = MIN(until, steering_tick(session->steering, session));
        serve_until(session, until);
        if (!session->over)
            tick(session);
    }
}
