/* Two independent deadlocked pairs. Both must be reported.
 * Expected: deadlock detected
 * Report names: lock_a lock_b lock_c lock_d
 */
#include "suite.h"

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED, lock_c = UNLOCKED, lock_d = UNLOCKED;

static void cross_a_and_b(int id)
{
    hold_then_take(id ? &lock_b : &lock_a, id ? &lock_a : &lock_b, 4);
}

static void cross_c_and_d(int id)
{
    hold_then_take(id ? &lock_d : &lock_c, id ? &lock_c : &lock_d, 4);
}

int main(void)
{
    start(2, cross_a_and_b);
    start(2, cross_c_and_d);
    join_all();
    return 0;
}
