/* Two threads take A then B on even rounds, and B then A on odd ones.
 * Expected: potential deadlock detected
 * Report names: lock_a lock_b
 */
#include "suite.h"

enum { THREADS = 2, ROUNDS = 100 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED;
static long total;

static void alternate(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 2 == 0)
            count_under_both(&lock_a, &lock_b, &total);
        else
            count_under_both(&lock_b, &lock_a, &total);
    }
}

int main(void)
{
    start(THREADS, alternate);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
