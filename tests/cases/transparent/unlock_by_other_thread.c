/* Uses a plain mutex as a baton which one thread locks and another unlocks (undefined in POSIX,
 * fine on glibc). The locker's held set goes stale, and its next lock looks like a self-deadlock.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { JOBS = 1000 };

static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t report_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t job_posted;
static atomic_int completed;

static void *complete_jobs(void *unused)
{
    for (int job = 0; job < JOBS; job++) {
        CHECK(sem_wait(&job_posted) == 0);
        if (job == 0)
            usleep(300000);
        completed++;
        CHECK(pthread_mutex_unlock(&baton) == 0);
    }
    return unused;
}

int main(void)
{
    pthread_t worker;
    sem_init(&job_posted, 0, 0);
    CHECK(pthread_create(&worker, NULL, complete_jobs, NULL) == 0);
    for (int job = 0; job < JOBS; job++) {
        CHECK(pthread_mutex_lock(&baton) == 0);
        CHECK(completed == job);
        sem_post(&job_posted);
    }
    CHECK(pthread_join(worker, NULL) == 0);

    /* An inversion only if this thread is still believed to hold the baton. */
    pthread_mutex_lock(&report_lock);
    CHECK(pthread_mutex_lock(&baton) == 0);
    printf("baton passed %d times\n", completed);
    pthread_mutex_unlock(&baton);
    pthread_mutex_unlock(&report_lock);
    return 0;
}
