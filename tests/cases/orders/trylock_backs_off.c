/* The opposite order is only ever tried, so it cannot block.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t left, right;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    pthread_mutex_lock(&right);
    CHECK(pthread_mutex_trylock(&left) == 0);
    pthread_mutex_unlock(&left);
    pthread_mutex_unlock(&right);
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
