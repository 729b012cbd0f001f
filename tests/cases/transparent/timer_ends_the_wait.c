/* A child waits for a lock that is never released, until one sort of timer ends it.
 * Expected: no deadlock detected
 * Variants: setitimer posix absolute across_exec
 * Except none: skipped; only probes see an alarm that has no handler
 */
#include "../case.h"

#include <sys/time.h>

static pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
static char **arguments;

static void set_timer(void)
{
    const bool absolute = variant_is(arguments, "absolute");
    const struct itimerspec setting = {.it_value = absolute ? seconds_from_now(CLOCK_MONOTONIC, 1)
                                                            : (struct timespec){1, 0}};
    timer_t timer;
    if (variant_is(arguments, "setitimer"))
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 700000}}, NULL);
    else if (variant_is(arguments, "across_exec"))
        alarm(1);
    else if (variant_is(arguments, "raw"))
#ifdef SYS_alarm
        syscall(SYS_alarm, 1);
#else
        syscall(SYS_setitimer, ITIMER_REAL, &(struct itimerval){.it_value = {1, 0}}, NULL);
#endif
    else
        CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0 &&
              timer_settime(timer, absolute ? TIMER_ABSTIME : 0, &setting, NULL) == 0);
}

static void relock(void)
{
    nest(&own_lock, &own_lock);
}

static void block(void)
{
    set_timer();
    if (variant_is(arguments, "across_exec"))
        execl("/proc/self/exe", arguments[0], "relock", (char *)NULL);
    relock();
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    if (variant_is(argv, "relock"))
        relock();
    CHECK(finish_child(start_child(block)) == SIGALRM);
}
