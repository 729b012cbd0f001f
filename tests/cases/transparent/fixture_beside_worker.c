/* A parked fixture is killed once its sibling, for which the parent waits, has finished.
 * Expected: no deadlock detected
 * Variants: one any
 */
#include "../case.h"

static void park(void)
{
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
}

static void work(void)
{
    usleep(400000);
}

int main(int argc, char **argv)
{
    (void)argc;
    const pid_t fixture = start_child(park), worker = start_child(work);
    CHECK(waitpid(variant_is(argv, "one") ? worker : -1, NULL, 0) == worker);
    kill(fixture, SIGKILL);
    CHECK(WIFSIGNALED(finish_child(fixture)));
}
