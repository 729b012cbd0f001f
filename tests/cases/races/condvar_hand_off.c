/* The value is written and read outside the mutex, and handed over through a condition variable.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_mutex_t ready_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t became_ready = PTHREAD_COND_INITIALIZER;
static bool ready;

static void produce(void)
{
    meet(2);
    total = 7;
    pthread_mutex_lock(&ready_lock);
    ready = true;
    pthread_cond_signal(&became_ready);
    pthread_mutex_unlock(&ready_lock);
}

static void consume(void)
{
    pthread_mutex_lock(&ready_lock);
    meet(2);
    while (!ready)
        pthread_cond_wait(&became_ready, &ready_lock);
    pthread_mutex_unlock(&ready_lock);
    CHECK(total == 7);
}

int main(void)
{
    run_both(produce, consume);
}
