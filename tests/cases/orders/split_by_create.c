/* Main takes one order before it creates the thread that takes the other.
 * Expected: no deadlock detected
 * Report names: --cycles=all
 * May remark: a lock-order cycle was ruled out only by
 * Reported from: all
 */
#include "../case.h"

static pthread_mutex_t left, right;

static void right_first(void)
{
    nest(&right, &left);
}

int main(void)
{
    nest(&left, &right);
    finish(start(right_first));
}
