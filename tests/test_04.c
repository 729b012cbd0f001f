/* Eight threads take A, B and C in order.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 8, ROUNDS = 25 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED, lock_c = UNLOCKED;
static long total;

static void count_in_order(int id)
{
    pthread_mutex_t *const order[] = {&lock_a, &lock_b, &lock_c};
    for (int round = 0; round < ROUNDS; round++)
        count_under_all(order, 3, &total);
}

int main(void)
{
    start(THREADS, count_in_order);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
