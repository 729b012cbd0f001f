/* Two threads want A and B in opposite orders, but only try the second lock, and back off.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 2, ROUNDS = 50, RETRIES = 20 };

static pthread_mutex_t locks[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};
static long total;
static atomic_long abandoned;

static int try_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    sched_yield();
    const int taken = pthread_mutex_trylock(second) == 0;
    if (taken) {
        total++;
        pthread_mutex_unlock(second);
    }
    pthread_mutex_unlock(first);
    return taken;
}

static void count_or_give_up(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        int tries = 0;
        while (tries < RETRIES && !try_both(&locks[id], &locks[1 - id]))
            usleep(++tries * (id + 1) * 20);
        abandoned += tries == RETRIES;
    }
}

int main(void)
{
    start(THREADS, count_or_give_up);
    join_all();
    return check_total(total + abandoned, (long)THREADS * ROUNDS);
}
