/* Runs 20,000 short threads, joined and detached, each with a private mutex on its recycled
 * stack. State keyed by stack, pthread_t or mutex address goes stale, and per-thread state leaks.
 * Expected: no deadlock detected
 * Exit: 0
 * Except trap: skipped; too many lock calls to trap each one
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { THREADS = 20000, BATCH = 8 };

static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t finished;
static long total;

static void *add_number(void *arg)
{
    intptr_t number = (intptr_t)arg;
    pthread_mutex_t private_lock;
    CHECK(pthread_mutex_init(&private_lock, NULL) == 0);
    /* Either order is safe: no other thread ever sees this private_lock. */
    pthread_mutex_t *outer = number % 3 ? &private_lock : &total_lock;
    pthread_mutex_t *inner = number % 3 ? &total_lock : &private_lock;
    CHECK(pthread_mutex_lock(outer) == 0);
    CHECK(pthread_mutex_lock(inner) == 0);
    total += number;
    pthread_mutex_unlock(inner);
    pthread_mutex_unlock(outer);
    CHECK(pthread_mutex_destroy(&private_lock) == 0);
    sem_post(&finished);
    return arg;
}

int main(void)
{
    sem_init(&finished, 0, 0);
    for (intptr_t base = 0; base < THREADS; base += BATCH) {
        pthread_t batch[BATCH];
        for (int i = 0; i < BATCH; i++)
            CHECK(pthread_create(&batch[i], NULL, add_number, (void *)(base + i)) == 0);
        for (int i = 0; i < BATCH; i++) {
            void *result;
            CHECK(sem_wait(&finished) == 0);
            if (i == 0)
                CHECK(pthread_detach(batch[i]) == 0);
            else
                CHECK(pthread_join(batch[i], &result) == 0 && result == (void *)(base + i));
        }
    }
    CHECK(total == (long)THREADS * (THREADS - 1) / 2);
    printf("%d threads, total %ld\n", THREADS, total);
    return 0;
}
