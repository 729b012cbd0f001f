/* An inversion whose first lock is taken eight calls down, in functions that have since returned.
 */
#include "../../cases/case.h"

static pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    else
        pthread_mutex_lock(&left_lock);
}

__attribute__((noinline)) static void far_caller(void)
{
    descend(8);
}

static void left_first(void)
{
    far_caller();
    touch(&right_lock);
    pthread_mutex_unlock(&left_lock);
}

static void right_first(void)
{
    nest(&right_lock, &left_lock);
}

__attribute__((noinline)) static void spawn_workers(void)
{
    take_turn(left_first);
    take_turn(right_first);
}

int main(void)
{
    spawn_workers();
}
