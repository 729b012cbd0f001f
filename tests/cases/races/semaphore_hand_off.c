/* A semaphore orders the write before the read.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static sem_t ready;

static void produce(void)
{
    total = 7;
    sem_post(&ready);
}

static void consume(void)
{
    sem_wait(&ready);
    CHECK(total == 7);
}

int main(void)
{
    sem_init(&ready, 0, 0);
    run_both(consume, produce);
}
