/* One order is taken while the sites are cold. The other starts cold too, and its outer lock
 * stays held while they turn hot.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Findings: 1
 */
#include "../case.h"

static pthread_mutex_t left, right, busy;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    pthread_mutex_lock(&right);
    for (int i = 0; i < 5000; i++)
        touch(&busy);
    touch(&left);
    pthread_mutex_unlock(&right);
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
