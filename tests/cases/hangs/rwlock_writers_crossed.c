/* Two writers cross two rwlocks while a third thread keeps running.
 * Expected: deadlock detected
 * Report names: left_lock right_lock write_left write_right
 * Moving threads: 1
 */
#include "../case.h"

static pthread_rwlock_t left_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t right_lock = PTHREAD_RWLOCK_INITIALIZER;

static void write_left(void)
{
    pthread_rwlock_wrlock(&left_lock);
    meet(2);
    pthread_rwlock_wrlock(&right_lock);
}

static void write_right(void)
{
    pthread_rwlock_wrlock(&right_lock);
    meet(2);
    pthread_rwlock_wrlock(&left_lock);
}

int main(void)
{
    start(write_left);
    start(write_right);
    for (;;)
        usleep(10000);
}
