/* A barrier counts three, and only two threads ever use it.
 * Expected: deadlock detected
 * Report names: step_barrier simulate
 * Report matches: \b2 of 3\b
 */
#include "../case.h"

static pthread_barrier_t step_barrier;

static void simulate(void)
{
    pthread_barrier_wait(&step_barrier);
}

int main(void)
{
    pthread_barrier_init(&step_barrier, NULL, 3);
    run_both(simulate, simulate);
}
