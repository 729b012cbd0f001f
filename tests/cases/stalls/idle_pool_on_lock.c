/* One idle worker holds the queue's lock while it waits for a job. The others wait for the lock.
 * Expected: no deadlock detected
 * Options: --stall 300ms
 */
#include "../case.h"

static pthread_mutex_t receiver_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t jobs;

static void work(void)
{
    pthread_mutex_lock(&receiver_lock);
    sem_wait(&jobs);
    pthread_mutex_unlock(&receiver_lock);
}

int main(void)
{
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < 4; i++)
        start(work);
    usleep(1200000);
}
