/* Sixteen threads take four locks in order.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 16, ROUNDS = 10, LOCKS = 4 };

static pthread_mutex_t locks[LOCKS] = {[0 ... LOCKS - 1] = UNLOCKED};
static long total;

static void count_in_order(int id)
{
    pthread_mutex_t *const order[LOCKS] = {&locks[0], &locks[1], &locks[2], &locks[3]};
    for (int round = 0; round < ROUNDS; round++)
        count_under_all(order, LOCKS, &total);
}

int main(void)
{
    start(THREADS, count_in_order);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
