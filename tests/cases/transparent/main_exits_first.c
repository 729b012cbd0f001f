/* The main thread calls pthread_exit, and the others then create threads and take new locks. The
 * leader is a zombie which never stops again, and its /proc maps, mem and exe are unusable.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 4, ROUNDS = 2000 };

static pthread_mutex_t worker_lock[WORKERS];
static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t main_thread;
static long total;

static void *count(void *arg)
{
    pthread_mutex_t *own = &worker_lock[(intptr_t)arg];
    pthread_mutex_init(own, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(own);
        pthread_mutex_lock(&total_lock);
        total++;
        pthread_mutex_unlock(&total_lock);
        pthread_mutex_unlock(own);
    }
    return NULL;
}

static void *succeed_main(void *unused)
{
    pthread_t workers[WORKERS];
    void *main_result;
    CHECK(pthread_join(main_thread, &main_result) == 0 && main_result == &total);
    usleep(300000);
    for (intptr_t w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, count, (void *)w) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    CHECK(total == WORKERS * ROUNDS);
    return unused;
}

static void report(void)
{
    printf("last thread left with total %ld\n", total);
}

int main(void)
{
    pthread_t successor;
    main_thread = pthread_self();
    atexit(report);
    CHECK(pthread_create(&successor, NULL, succeed_main, NULL) == 0);
    CHECK(pthread_detach(successor) == 0);
    pthread_exit(&total);
}
