/* A worker relocks its mutex, and main exits when its input ends. The worker has the lowest
 * priority on a core that children keep busy, so it is long awake before it gets to die. */
#include "../../cases/case.h"

#include <sched.h>

static pthread_mutex_t journal;
static int lifeline[2];

static void relock(void)
{
    pthread_mutex_lock(&journal);
    say("ready");
    pthread_mutex_lock(&journal);
}

static void spin_while_parent_lives(void)
{
    close(lifeline[1]);
    while (read(lifeline[0], &(char){0}, 1) != 0)
        continue;
}

int main(void)
{
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    CHECK(sched_setaffinity(0, sizeof core, &core) == 0 && pipe2(lifeline, O_NONBLOCK) == 0);
    const pthread_t worker = start(relock);
    while (getchar() != EOF)
        continue;
    CHECK(pthread_setschedparam(worker, SCHED_IDLE, &(struct sched_param){0}) == 0);
    for (int count = 0; count < 3; count++)
        start_child(spin_while_parent_lives);
    usleep(50000);
}
