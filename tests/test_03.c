/* Two threads take A then B and sleep inside, so they block a lot.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 2, ROUNDS = 10 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED;
static long total;

static void count_slowly(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock_a);
        usleep(2 * MILLISECOND);
        pthread_mutex_lock(&lock_b);
        usleep(2 * MILLISECOND);
        total++;
        pthread_mutex_unlock(&lock_b);
        pthread_mutex_unlock(&lock_a);
    }
}

int main(void)
{
    start(THREADS, count_slowly);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
