/* A barrier separates the two orders, until the first thread repeats its order after the barrier.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t left, right;
static pthread_barrier_t phase;
static int repeated;

static void left_first(void)
{
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 1000; i++)
            nest(&left, &right);
        if (round == 0)
            pthread_barrier_wait(&phase);
    }
    bump(&repeated);
}

static void right_first(void)
{
    pthread_barrier_wait(&phase);
    await_count(&repeated, 1);
    nest(&right, &left);
}

int main(void)
{
    pthread_barrier_init(&phase, NULL, 2);
    run_both(left_first, right_first);
}
