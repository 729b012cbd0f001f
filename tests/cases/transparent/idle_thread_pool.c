/* A pool waits for work without a timeout while the main thread spends 3 s in a timed wait, then
 * work resumes. Every thread is asleep on a futex, which must not be called a hang.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 4, JOBS_PER_BURST = 500, IDLE_SECONDS = 3 };

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER, drained = PTHREAD_COND_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static int queued, completed, closing;

static void *serve(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&pool_lock);
        while (queued == 0 && !closing)
            pthread_cond_wait(&work_ready, &pool_lock);
        if (queued == 0)
            break;
        completed++;
        if (--queued == 0)
            pthread_cond_signal(&drained);
        pthread_mutex_unlock(&pool_lock);
    }
    pthread_mutex_unlock(&pool_lock);
    return unused;
}

static void run_burst_locked(void)
{
    queued = JOBS_PER_BURST;
    pthread_cond_broadcast(&work_ready);
    while (queued > 0)
        pthread_cond_wait(&drained, &pool_lock);
}

int main(void)
{
    pthread_t workers[WORKERS];
    struct timespec deadline;
    int result;
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, serve, NULL) == 0);
    pthread_mutex_lock(&pool_lock);
    run_burst_locked();
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += IDLE_SECONDS;
    do
        result = pthread_cond_timedwait(&never, &pool_lock, &deadline);
    while (result == 0);
    CHECK(result == ETIMEDOUT);
    run_burst_locked();
    closing = 1;
    pthread_cond_broadcast(&work_ready);
    pthread_mutex_unlock(&pool_lock);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    CHECK(completed == 2 * JOBS_PER_BURST);
    printf("%d jobs done around an idle spell\n", completed);
    return 0;
}
