/* Two threads take two mutexes in opposite orders, at different times.
 * Expected: potential deadlock detected
 * Report names: left_lock right_lock left_first right_first
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;

static void left_first(void)
{
    nest(&left_lock, &right_lock);
}

static void right_first(void)
{
    nest(&right_lock, &left_lock);
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
