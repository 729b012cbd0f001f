/* The only thread waits on a semaphore that a SIGTERM handler would post.
 * Expected: timeout
 * Report names: await_shutdown
 * Options: --timeout 1
 */
#include "../case.h"

static sem_t shutdown_requested;

static void on_term(int number)
{
    (void)number;
    sem_post(&shutdown_requested);
}

static void await_shutdown(void)
{
    sem_wait(&shutdown_requested);
}

int main(void)
{
    sem_init(&shutdown_requested, 0, 0);
    signal(SIGTERM, on_term);
    await_shutdown();
}
