/* A deadlocked pair, and a third thread that shares one of its locks.
 * Expected: deadlock detected
 * Report names: lock_a lock_b
 */
#include "suite.h"

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED, lock_c = UNLOCKED;

static void cross(int id)
{
    hold_then_take(id ? &lock_b : &lock_a, id ? &lock_a : &lock_b, 3);
}

static void take_c_then_b(int id)
{
    hold_then_take(&lock_c, &lock_b, 3);
}

int main(void)
{
    start(2, cross);
    start(1, take_c_then_b);
    join_all();
    return 0;
}
