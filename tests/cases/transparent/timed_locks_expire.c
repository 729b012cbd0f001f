/* Timed mutex and rwlock calls expire while the owner is joining the waiter. This is a wait cycle
 * until the timeout, and the failed calls must not count as holding anything.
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
enum { WAIT_NS = 200000000, NS_PER_SECOND = 1000000000 };

static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t held_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t fallback = PTHREAD_MUTEX_INITIALIZER;

static long long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * (long long)NS_PER_SECOND + time.tv_nsec;
}

static const struct timespec *soon(clockid_t clock)
{
    static struct timespec deadline;
    long long ns = now(clock) + WAIT_NS;
    deadline = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    return &deadline;
}

static void *time_out(void *unused)
{
    long long start = now(CLOCK_MONOTONIC);
    CHECK(pthread_mutex_timedlock(&held_mutex, soon(CLOCK_REALTIME)) == ETIMEDOUT);
    CHECK(pthread_mutex_clocklock(&held_mutex, CLOCK_MONOTONIC, soon(CLOCK_MONOTONIC)) ==
          ETIMEDOUT);
    CHECK(pthread_rwlock_timedrdlock(&held_rwlock, soon(CLOCK_REALTIME)) == ETIMEDOUT);
    CHECK(pthread_rwlock_timedwrlock(&held_rwlock, soon(CLOCK_REALTIME)) == ETIMEDOUT);
    CHECK(now(CLOCK_MONOTONIC) - start >= 4LL * WAIT_NS);
    CHECK(pthread_mutex_lock(&fallback) == 0);
    pthread_mutex_unlock(&fallback);
    return unused;
}

int main(void)
{
    pthread_t waiter;
    pthread_mutex_lock(&held_mutex);
    pthread_rwlock_wrlock(&held_rwlock);
    CHECK(pthread_create(&waiter, NULL, time_out, NULL) == 0);
    CHECK(pthread_join(waiter, NULL) == 0);
    pthread_rwlock_unlock(&held_rwlock);
    pthread_mutex_unlock(&held_mutex);

    pthread_mutex_lock(&fallback);
    CHECK(pthread_mutex_lock(&held_mutex) == 0);
    pthread_mutex_unlock(&held_mutex);
    pthread_mutex_unlock(&fallback);
    puts("four timed locks expired");
    return 0;
}
