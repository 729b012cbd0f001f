/* One thread takes both orders, and later another thread repeats one of them at the same site.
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
    nest(&right, &left);
}

static void both_orders(void)
{
    left_first();
    right_first();
}

int main(void)
{
    take_turn(both_orders);
    take_turn(left_first);
}
