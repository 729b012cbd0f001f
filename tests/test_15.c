/* A pair deadlocks after a barrier, and bystanders queue behind it.
 * Expected: deadlock detected
 * Report names: lock_a lock_b
 */
#include "suite.h"

enum { BYSTANDERS = 3 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED;
static pthread_barrier_t ready;
static long total;

static void cross(int id)
{
    pthread_barrier_wait(&ready);
    hold_then_take(id ? &lock_b : &lock_a, id ? &lock_a : &lock_b, 2);
}

static void queue_up(int id)
{
    pthread_barrier_wait(&ready);
    await_arrivals(2);
    count_under(&lock_a, &total);
}

int main(void)
{
    pthread_barrier_init(&ready, NULL, 2 + BYSTANDERS);
    start(2, cross);
    start(BYSTANDERS, queue_up);
    join_all();
    return 0;
}
