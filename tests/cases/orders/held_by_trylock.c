/* A lock won by trylock is held like any other while the next is requested.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t left, right;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    CHECK(pthread_mutex_trylock(&right) == 0);
    touch(&left);
    pthread_mutex_unlock(&right);
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
