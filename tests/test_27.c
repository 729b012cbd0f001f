/* Four threads each nest four locks in their own seeded order. They start apart, so a native
 * run normally finishes.
 * Expected: potential deadlock detected
 * Report names: locks
 */
#include "suite.h"

enum { THREADS = 4, ROUNDS = 30, LOCKS = 4 };

static pthread_mutex_t locks[LOCKS] = {[0 ... LOCKS - 1] = UNLOCKED};
static long total;

/* Its own generator gives the same orders with every C library. */
static void shuffle(pthread_mutex_t **order, unsigned seed)
{
    for (int i = LOCKS - 1; i > 0; i--) {
        seed = seed * 1103515245U + 12345U;
        const unsigned pick = (seed >> 16) % (i + 1);
        pthread_mutex_t *picked = order[pick];
        order[pick] = order[i];
        order[i] = picked;
    }
}

static void nest_in_own_order(int id)
{
    pthread_mutex_t *order[LOCKS] = {&locks[0], &locks[1], &locks[2], &locks[3]};
    shuffle(order, id + 1);
    usleep(id * 20 * MILLISECOND);
    for (int round = 0; round < ROUNDS; round++)
        count_under_all(order, LOCKS, &total);
}

int main(void)
{
    start(THREADS, nest_in_own_order);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
