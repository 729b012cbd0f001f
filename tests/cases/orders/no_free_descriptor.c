/* It starts with no free descriptor, so the recorder cannot be mapped and int3 has to do. An outer
 * lock stays held beside a thread that is blocked in a lock call and one that keeps locking.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Build: -static
 */
#include "../case.h"

#include <sys/resource.h>

static pthread_mutex_t left, right, busy, own;
static int finished;

static void limit_descriptors(rlim_t count)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = count;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static void left_first(void)
{
    nest(&left, &right);
}

static void wait_for_right(void)
{
    touch(&right);
}

static void keep_locking(void)
{
    while (!peek(&finished))
        if (pthread_mutex_trylock(&own) == 0)
            pthread_mutex_unlock(&own);
}

static void right_first(void)
{
    pthread_mutex_lock(&right);
    const pthread_t blocked = start(wait_for_right), locking = start(keep_locking);
    limit_descriptors(64);
    for (int i = 0; i < 20000; i++)
        touch(&busy);
    touch(&left);
    pthread_mutex_unlock(&right);
    bump(&finished);
    finish(blocked);
    finish(locking);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (!variant_is(argv, "limited")) {
        limit_descriptors(0);
        execl(argv[0], argv[0], "limited", NULL);
    }
    take_turn(left_first);
    take_turn(right_first);
}
