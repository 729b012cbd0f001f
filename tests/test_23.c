/* A ring of five threads: the dining philosophers all pick up their left fork first.
 * Expected: deadlock detected
 * Report names: forks dine
 */
#include "suite.h"

enum { THREADS = 5 };

static pthread_mutex_t forks[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};

static void dine(int id)
{
    hold_then_take(&forks[id], &forks[(id + 1) % THREADS], THREADS);
}

int main(void)
{
    start(THREADS, dine);
    join_all();
    return 0;
}
