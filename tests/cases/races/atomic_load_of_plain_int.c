/* Every concurrent write is a locked instruction, and an atomic load is an ordinary one.
 * Expected: no deadlock detected
 * Options: --race jobs_done
 */
#include "../case.h"

static volatile int jobs_done;

static void do_jobs(void)
{
    for (int i = 0; i < 3; i++)
        __atomic_fetch_add(&jobs_done, 1, __ATOMIC_SEQ_CST);
}

static void await_jobs(void)
{
    while (__atomic_load_n(&jobs_done, __ATOMIC_SEQ_CST) < 4)
        usleep(500);
}

int main(void)
{
    jobs_done = 1;
    run_both(do_jobs, await_jobs);
}
