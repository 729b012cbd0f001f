/* A timer's handler keeps interrupting a wait for a lock that is never let go. */
#include "../../cases/case.h"

#include <sys/time.h>

static pthread_mutex_t state_lock;
static int holding;

static void on_tick(int signo)
{
    (void)signo;
}

static void hold(void)
{
    pthread_mutex_lock(&state_lock);
    bump(&holding);
    for (;;)
        pause();
}

int main(void)
{
    signal(SIGALRM, on_tick);
    start(hold);
    await_count(&holding, 1);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    touch(&state_lock);
}
