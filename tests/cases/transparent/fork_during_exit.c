/* One thread forks while another ends the process, so some forks are never announced.
 * Expected: no deadlock detected
 */
#include "../case.h"

static pthread_mutex_t outer, inner;
static int delay;

static void lock_pair(void)
{
    nest(&outer, &inner);
}

static void keep_forking(void)
{
    for (;;)
        start_child(lock_pair);
}

static void exit_meanwhile(void)
{
    start(keep_forking);
    usleep(delay);
}

int main(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    for (delay = 1000; delay < 4000; delay += 100)
        finish_child(start_child(exit_meanwhile));
    close(ends[1]);
    CHECK(read(ends[0], &(char){0}, 1) == 0);
}
