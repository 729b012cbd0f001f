/* Ten threads, one lock, held across a yield so that they queue.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 10, ROUNDS = 20 };

static pthread_mutex_t lock = UNLOCKED;
static long total;

static void count(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        const long seen = total;
        sched_yield();
        total = seen + 1;
        pthread_mutex_unlock(&lock);
    }
}

int main(void)
{
    start(THREADS, count);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
