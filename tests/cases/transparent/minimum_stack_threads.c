/* Threads with PTHREAD_STACK_MIN stacks take their first, nested locks with only about 2 KiB of
 * stack left. Large wrapper frames, an XSAVE area or extra static TLS overflow them.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { THREADS = 16, ROUNDS = 500, HEADROOM = 2048 };

static pthread_mutex_t own_lock[THREADS];
static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static long total;

static __attribute__((noinline)) void count(pthread_mutex_t *own)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(own);
        pthread_mutex_lock(&total_lock);
        total++;
        pthread_mutex_unlock(&total_lock);
        pthread_mutex_unlock(own);
    }
}

static void *count_near_stack_end(void *own)
{
    pthread_attr_t attr;
    void *lowest;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attr) == 0);
    CHECK(pthread_attr_getstack(&attr, &lowest, &size) == 0);
    pthread_attr_destroy(&attr);
    long remaining = (char *)&attr - (char *)lowest;
    CHECK(remaining > HEADROOM);
    volatile char *ballast = alloca(remaining - HEADROOM);
    ballast[0] = 42;
    count(own);
    CHECK(ballast[0] == 42);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_attr_t attr;
    /* Lazy binding needs kilobytes of stack, so get it done on the big one. */
    pthread_mutex_lock(&total_lock);
    pthread_mutex_unlock(&total_lock);
    pthread_attr_init(&attr);
    CHECK(pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN) == 0);
    for (int t = 0; t < THREADS; t++) {
        pthread_mutex_init(&own_lock[t], NULL);
        CHECK(pthread_create(&threads[t], &attr, count_near_stack_end, &own_lock[t]) == 0);
    }
    for (int t = 0; t < THREADS; t++)
        CHECK(pthread_join(threads[t], NULL) == 0);
    CHECK(total == THREADS * ROUNDS);
    printf("small stacks counted to %ld\n", total);
    return 0;
}
