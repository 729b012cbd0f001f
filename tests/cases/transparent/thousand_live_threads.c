/* Keeps 1,000 threads alive, each holding its own mutex, and queues them all on one gate. Fixed-
 * size thread tables overflow and a long queue looks like a hang.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { THREADS = 1000, ROUNDS = 20 };

static pthread_mutex_t own_lock[THREADS];
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t everyone;
static long passes;

static void *pass_gate(void *arg)
{
    pthread_mutex_t *own = &own_lock[(intptr_t)arg];
    CHECK(pthread_mutex_lock(own) == 0);
    pthread_barrier_wait(&everyone);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(pthread_mutex_lock(&gate) == 0);
        passes++;
        pthread_mutex_unlock(&gate);
    }
    pthread_barrier_wait(&everyone);
    pthread_mutex_unlock(own);
    return NULL;
}

int main(void)
{
    static pthread_t threads[THREADS];
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 128 * 1024);
    pthread_barrier_init(&everyone, NULL, THREADS + 1);
    pthread_mutex_lock(&gate);
    for (intptr_t i = 0; i < THREADS; i++) {
        pthread_mutex_init(&own_lock[i], NULL);
        CHECK(pthread_create(&threads[i], &attr, pass_gate, (void *)i) == 0);
    }
    pthread_barrier_wait(&everyone);
    usleep(200000);
    pthread_mutex_unlock(&gate);
    pthread_barrier_wait(&everyone);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(passes == THREADS * ROUNDS);
    printf("%d threads made %ld passes\n", THREADS, passes);
    return 0;
}
