/* Neither a SIGTERM handler, nor an alarm that is far off or cancelled, holds back a proof.
 * Expected: deadlock detected
 * Report names: left_lock right_lock go_left go_right
 * Variants: handler far_alarm cancelled_alarm far_timer
 * Options: --stall=1h
 * Except none: skipped; without probes, a POSIX timer may be due at any time
 */
#include "../case.h"

static pthread_mutex_t left_lock, right_lock;

static void on_term(int signo)
{
    (void)signo;
}

static void go_left(void)
{
    cross(&left_lock, &right_lock);
}

static void go_right(void)
{
    cross(&right_lock, &left_lock);
}

int main(int argc, char **argv)
{
    enum { FAR_OFF = 10 * 3600 };
    timer_t timer;
    (void)argc;
    signal(SIGTERM, on_term);
    alarm(variant_is(argv, "far_alarm") ? FAR_OFF : 100);
    if (!variant_is(argv, "far_alarm"))
        alarm(0);
    if (variant_is(argv, "far_timer"))
        CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0 &&
              timer_settime(timer, 0, &(struct itimerspec){.it_value = {FAR_OFF, 0}}, NULL) == 0);
    run_both(go_left, go_right);
}
