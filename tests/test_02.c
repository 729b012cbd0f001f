/* Two threads, one lock.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 2, ROUNDS = 200 };

static pthread_mutex_t lock = UNLOCKED;
static long total;

static void count(int id)
{
    for (int round = 0; round < ROUNDS; round++)
        count_under(&lock, &total);
}

int main(void)
{
    start(THREADS, count);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
