/* Every thread sleeps on a home-made lock. The wait looks like a pthread mutex's, and the word
 * where a mutex keeps its owner holds something else.
 * Expected: deadlock detected
 * Report names: wait_left wait_right
 */
#include "../case.h"

#include <linux/futex.h>

static struct {
    int word, spare, not_an_owner, rest[7];
} left = {2, 0, 2, {0}}, right = {2, 0, 1, {0}};

static void wait_left(void)
{
    for (;;)
        syscall(SYS_futex, &left.word, FUTEX_WAIT_PRIVATE, 2, NULL);
}

static void wait_right(void)
{
    for (;;)
        syscall(SYS_futex, &right.word, FUTEX_WAIT_PRIVATE, 2, NULL);
}

int main(void)
{
    run_both(wait_left, wait_right);
}
