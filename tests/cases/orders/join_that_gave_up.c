/* A join that gave up orders nothing, so the thread could still have been in its first order.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Variants: timed clock try
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t left, right;
static int stage;

static void left_first(void)
{
    nest(&left, &right);
    bump(&stage);
    await_count(&stage, 2);
}

static void right_first(void)
{
    nest(&right, &left);
}

int main(int argc, char **argv)
{
    (void)argc;
    const pthread_t thread = start(left_first);
    await_count(&stage, 1);
    CHECK(join_within(argv, thread, 0) == (variant_is(argv, "try") ? EBUSY : ETIMEDOUT));
    right_first();
    bump(&stage);
    finish(thread);
}
