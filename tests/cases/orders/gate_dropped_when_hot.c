/* After thousands of gated rounds, the same call site runs once without the gate.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t gate, left, right;

enum { ROUNDS = 3000 };

static void left_first(void)
{
    pthread_mutex_lock(&gate);
    nest(&left, &right);
    pthread_mutex_unlock(&gate);
}

static void right_first(void)
{
    for (int round = 0; round <= ROUNDS; round++) {
        if (round < ROUNDS)
            pthread_mutex_lock(&gate);
        nest(&right, &left);
        if (round < ROUNDS)
            pthread_mutex_unlock(&gate);
    }
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
