/* Two threads with disjoint pairs of locks.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 2, ROUNDS = 100 };

static pthread_mutex_t outer[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};
static pthread_mutex_t inner[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};
static long totals[THREADS];

static void count_alone(int id)
{
    for (int round = 0; round < ROUNDS; round++)
        count_under_both(&outer[id], &inner[id], &totals[id]);
}

int main(void)
{
    start(THREADS, count_alone);
    join_all();
    return check_total(totals[0] + totals[1], (long)THREADS * ROUNDS);
}
