/* A barrier round falls between the two orders, but the second thread is no party to it.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t left, right;
static pthread_barrier_t phase;
static int passed;

static void left_first(void)
{
    nest(&left, &right);
    pthread_barrier_wait(&phase);
    bump(&passed);
}

static void other_party(void)
{
    pthread_barrier_wait(&phase);
}

static void right_first(void)
{
    await_count(&passed, 1);
    nest(&right, &left);
}

int main(void)
{
    pthread_barrier_init(&phase, NULL, 2);
    pthread_t outsider = start(right_first);
    run_both(left_first, other_party);
    finish(outsider);
}
