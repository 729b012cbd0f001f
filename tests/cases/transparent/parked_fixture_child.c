/* A child parks for good, and its sleeping parent kills it later.
 * Expected: no deadlock detected
 * Variants: condvar semaphore pipe
 */
#include "../case.h"

static pthread_mutex_t park_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void park_on_condvar(void)
{
    pthread_mutex_lock(&park_lock);
    for (;;)
        pthread_cond_wait(&never, &park_lock);
}

static void park_on_semaphore(void)
{
    sem_t empty;
    sem_init(&empty, 0, 0);
    sem_wait(&empty);
}

static void park_on_pipe(void)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0 && read(ends[0], &byte, 1) == 1);
}

int main(int argc, char **argv)
{
    (void)argc;
    Job *park = variant_is(argv, "semaphore") ? park_on_semaphore : park_on_condvar;
    pid_t child = start_child(variant_is(argv, "pipe") ? park_on_pipe : park);
    usleep(700000);
    kill(child, SIGTERM);
    CHECK(finish_child(child) == SIGTERM);
}
