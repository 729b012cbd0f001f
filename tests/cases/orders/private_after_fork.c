/* After a fork, each process takes its own copies of two mutexes in a different order.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t left, right;

static void right_first(void)
{
    nest(&right, &left);
}

int main(void)
{
    touch(&left);
    touch(&right);
    CHECK(finish_child(start_child(right_first)) == 0);
    nest(&left, &right);
}
