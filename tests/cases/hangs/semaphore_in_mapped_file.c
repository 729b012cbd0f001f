/* The only thread waits on a semaphore in a file, which any process could map and post.
 * Expected: timeout
 * Report names: await_post
 * Options: --timeout 1
 */
#include "../case.h"

static void await_post(sem_t *posted)
{
    sem_wait(posted);
}

int main(void)
{
    const int fd = open("semaphore", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(fd, sizeof(sem_t)) == 0);
    sem_t *posted = mmap(NULL, sizeof *posted, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    sem_init(posted, 1, 0);
    await_post(posted);
}
