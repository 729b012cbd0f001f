/* It waits on a semaphore in shared memory that its child maps only later.
 * Expected: no deadlock detected
 * Variants: named segment
 */
#include "../case.h"

#include <fcntl.h>
#include <sys/shm.h>

static char name[64];
static int segment = -1;

static sem_t *open_semaphore(void)
{
    return segment >= 0 ? shmat(segment, NULL, 0) : sem_open(name, O_CREAT, 0600, 0);
}

static void post_late(void)
{
    usleep(400000);
    CHECK(sem_post(open_semaphore()) == 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    snprintf(name, sizeof name, "/dlwatch-case-%d", getpid());
    if (variant_is(argv, "segment"))
        CHECK((segment = shmget(IPC_PRIVATE, sizeof(sem_t), 0600)) >= 0);
    const pid_t child = start_child(post_late);
    sem_t *semaphore = open_semaphore();
    if (segment >= 0)
        CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && sem_init(semaphore, 1, 0) == 0);
    CHECK(sem_wait(semaphore) == 0);
    sem_unlink(name);
    return finish_child(child);
}
