/* Producers and consumers on a bounded queue, with pthread_cond_wait.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { PAIRS = 2, ROUNDS = 100, CAPACITY = 4 };

static pthread_mutex_t lock = UNLOCKED;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER, not_empty = PTHREAD_COND_INITIALIZER;
static int queue[CAPACITY], head, length;
static long total;

static void produce(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        while (length == CAPACITY)
            pthread_cond_wait(&not_full, &lock);
        queue[(head + length++) % CAPACITY] = round;
        pthread_cond_signal(&not_empty);
        pthread_mutex_unlock(&lock);
    }
}

static void consume(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        while (length == 0)
            pthread_cond_wait(&not_empty, &lock);
        total += queue[head];
        head = (head + 1) % CAPACITY;
        length--;
        pthread_cond_signal(&not_full);
        pthread_mutex_unlock(&lock);
    }
}

int main(void)
{
    start(PAIRS, produce);
    start(PAIRS, consume);
    join_all();
    return check_total(total, (long)PAIRS * ROUNDS * (ROUNDS - 1) / 2);
}
