#include "supervisor/loop.h"

#include "run/unloaded_code.h"
#include "supervisor/execs.h"
#include "supervisor/programs.h"
#include "supervisor/release.h"
#include "supervisor/signals.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

/* Stops and questions come in bursts, and waking a sleeping core costs more than serving one. */
enum { LINGER_US = 60 };
enum { ADOPT_AFTER_US = 200000, EXEC_WITHIN_US = 10 * G_USEC_PER_SEC };
/* When the command stops, the rest of its job gets this long to stop too. */
enum { REST_OF_JOB_US = 20000 };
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

static bool serve_once(Tracer *tracer)
{
    stops_collect_signalled();
    const bool stopped = tracer_dispatch_queued(tracer);
    const bool asked = probes_serve();
    execs_prepare(tracer);
    release_advance(tracer);
    run_collect_unloaded_code(tracer->run);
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

static void sleep_until(Tracer *tracer, int64_t until_us, int64_t last_busy_us)
{
    const int64_t now = g_get_monotonic_time();
    int64_t span = until_us - now;
    probes_set_polling(false);
    if (probes_need_polling())
        span = MIN(span, now - last_busy_us < EAGER_FOR_US ? EAGER_POLL_US : SLOWEST_POLL_US);
    if (stops_may_be_ready() || probes_have_queries())
        span = 0;
    struct pollfd sources[] = {{signals_fd(), POLLIN, 0}, {probes_wakeup_fd(), POLLIN, 0}};
    span = MAX(span, 0);
    ppoll(sources, G_N_ELEMENTS(sources),
          &(struct timespec){span / G_USEC_PER_SEC, span % G_USEC_PER_SEC * 1000}, NULL);
    eventfd_t wakeups;
    if (sources[0].revents)
        signals_serve(tracer->run);
    if (sources[1].revents)
        eventfd_read(sources[1].fd, &wakeups);
}

static void serve_until(Tracer *tracer, int64_t until_us)
{
    static int64_t last_busy_us;
    for (;;) {
        const bool busy = serve_once(tracer);
        const int64_t now = g_get_monotonic_time();
        if (tracer->stopped_by)
            until_us = MIN(until_us, now + REST_OF_JOB_US);
        last_busy_us = busy ? now : last_busy_us;
        if (run_is_over(tracer->run) || now >= until_us)
            break;
        if (!(busy && has_spare_core() && linger()))
            sleep_until(tracer, until_us, last_busy_us);
    }
    probes_set_polling(false);
    signals_serve(tracer->run);
}

/* Returns when the next is due. */
static int64_t tick(Tracer *tracer)
{
    stops_collect(); /* so that nothing rests on SIGCHLD alone */
    probes_flush();
    const int64_t next_us = checkers_on_tick(tracer->checkers);
    if (!run_is_over(tracer->run))
        programs_attach_running(tracer);
    probes_collect(false);
    execs_cancel_older(tracer, g_get_monotonic_time() - EXEC_WITHIN_US);
    tracer_adopt_orphans(tracer, ADOPT_AFTER_US);
    if (tracer->stopped_by && tracer->run->options->task == TASK_LAUNCH)
        signals_mirror_stop(tracer->run, tracer->stopped_by);
    tracer->stopped_by = 0;
    return next_us;
}

void loop_run(Tracer *tracer)
{
    while (!run_is_over(tracer->run))
        serve_until(tracer, tick(tracer));
}
