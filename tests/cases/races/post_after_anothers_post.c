/* The thread that last waited on a semaphore posts it again, which must not erase what another
 * thread's post in between has ordered.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static sem_t ready;
static pthread_mutex_t unrelated = PTHREAD_MUTEX_INITIALIZER;

static void produce(void)
{
    total = 7;
    sem_post(&ready);
}

static void consume(void)
{
    sem_wait(&ready);
    sem_wait(&ready);
    CHECK(total == 7);
}

int main(void)
{
    sem_init(&ready, 0, 1);
    sem_wait(&ready);
    touch(&unrelated); /* a wait takes effect at the thread's next call */
    take_turn(produce);
    sem_post(&ready);
    finish(start(consume));
}
