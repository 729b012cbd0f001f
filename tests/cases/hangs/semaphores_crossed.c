/* Each thread waits for the semaphore that the other would post next.
 * Expected: deadlock detected
 * Report names: request_ready reply_ready serve ask
 */
#include "../case.h"

static sem_t request_ready, reply_ready;

static void serve(void)
{
    sem_wait(&request_ready);
    sem_post(&reply_ready);
}

static void ask(void)
{
    sem_wait(&reply_ready);
    sem_post(&request_ready);
}

int main(void)
{
    sem_init(&request_ready, 0, 0);
    sem_init(&reply_ready, 0, 0);
    run_both(serve, ask);
}
