/* The child inherits the order that its parent took before the fork, and takes the opposite one.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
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

int main(void)
{
    left_first();
    return finish_child(start_child(right_first));
}
