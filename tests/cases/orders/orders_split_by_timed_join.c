/* A join that could have given up orders as any other does, once it succeeds.
 * Expected: no deadlock detected
 * Variants: timed clock try
 * Reported from: all
 * May remark: a lock-order cycle was ruled out only by
 */
#include "../case.h"

static pthread_mutex_t left, right;

static void left_first(void)
{
    nest(&left, &right);
}

int main(int argc, char **argv)
{
    (void)argc;
    const pthread_t thread = start(left_first);
    while (join_within(argv, thread, 1) != 0)
        usleep(500);
    nest(&right, &left);
}
