/* Two threads: A then B against B then A.
 * Expected: deadlock detected
 * Report names: lock_a lock_b take_a_then_b take_b_then_a
 */
#include "suite.h"

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED;

static void take_a_then_b(int id)
{
    pthread_mutex_lock(&lock_a);
    meet(2);
    pthread_mutex_lock(&lock_b);
    pthread_mutex_unlock(&lock_b);
    pthread_mutex_unlock(&lock_a);
}

static void take_b_then_a(int id)
{
    pthread_mutex_lock(&lock_b);
    meet(2);
    pthread_mutex_lock(&lock_a);
    pthread_mutex_unlock(&lock_a);
    pthread_mutex_unlock(&lock_b);
}

int main(void)
{
    start(1, take_a_then_b);
    start(1, take_b_then_a);
    join_all();
    return 0;
}
