/* Six safe threads are at work when a pair deadlocks in the middle of the run.
 * Expected: deadlock detected
 * Report names: lock_a lock_b
 */
#include "suite.h"

enum { SAFE = 6, ROUNDS = 100 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED, queue_lock = UNLOCKED,
                       stats_lock = UNLOCKED;
static long total;
static atomic_int rounds_done;

static void work_safely(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        count_under_both(&queue_lock, &stats_lock, &total);
        rounds_done++;
        usleep(2 * MILLISECOND);
    }
}

static void cross_midway(int id)
{
    while (rounds_done < SAFE * ROUNDS / 2)
        usleep(MILLISECOND);
    hold_then_take(id ? &lock_b : &lock_a, id ? &lock_a : &lock_b, 2);
}

int main(void)
{
    start(SAFE, work_safely);
    start(2, cross_midway);
    join_all();
    return 0;
}
