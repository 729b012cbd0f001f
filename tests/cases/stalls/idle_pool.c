/* Workers wait for work for longer than the stall time while main sleeps. That is no stall.
 * Expected: no deadlock detected
 * Options: --stall 300ms
 */
#include "../case.h"

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;

static void await_work(void)
{
    pthread_mutex_lock(&queue_lock);
    for (;;)
        pthread_cond_wait(&work_ready, &queue_lock);
}

int main(void)
{
    for (int i = 0; i < 8; i++)
        start(await_work);
    usleep(1200000);
}
