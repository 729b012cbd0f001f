/* Eight threads take their own lock, then a global one.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 8, ROUNDS = 25 };

static pthread_mutex_t own[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};
static pthread_mutex_t global = UNLOCKED;
static long total;

static void publish(int id)
{
    for (int round = 0; round < ROUNDS; round++)
        count_under_both(&own[id], &global, &total);
}

int main(void)
{
    start(THREADS, publish);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
