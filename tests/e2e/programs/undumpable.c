/* Shuts its tracer out, as key agents do, and goes on in a fork that outlives it. */
#include "../../cases/case.h"

static pthread_mutex_t outer, locks[1000];

static void work(void)
{
    for (int i = 0; i < 1000000; i++)
        nest(&outer, &locks[i % 1000]);
}

int main(void)
{
    const pid_t parent = getpid();
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    run_both(work, work);
    if (fork() != 0)
        return 0;
    while (getppid() == parent)
        usleep(1000);
    run_both(work, work);
    say("survived");
}
