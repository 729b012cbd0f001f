/* A deadlocked pair beside threads that keep working on their own locks.
 * Expected: deadlock detected
 * Report names: lock_a lock_b
 */
#include "suite.h"

enum { BUSY = 3 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED;
static pthread_mutex_t own[BUSY] = {[0 ... BUSY - 1] = UNLOCKED};
static long totals[BUSY];

static void keep_working(int id)
{
    for (;;) {
        count_under(&own[id], &totals[id]);
        usleep(MILLISECOND);
    }
}

static void cross(int id)
{
    hold_then_take(id ? &lock_b : &lock_a, id ? &lock_a : &lock_b, 2);
}

int main(void)
{
    start(BUSY, keep_working);
    start(2, cross);
    join_all();
    return 0;
}
