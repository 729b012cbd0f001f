/* A worker faults while holding a lock which other threads are waiting for. The process must die
 * by signal 11, not by exit(139), and the waiters are not a deadlock.
 * Expected: no deadlock detected
 * Exit: 139
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WAITERS = 3 };

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;

static void *wait_for_outer(void *unused)
{
    pthread_mutex_lock(&outer);
    puts("got a lock that was never released");
    fflush(stdout);
    pthread_mutex_unlock(&outer);
    return unused;
}

static void *crash_holding_locks(void *forbidden)
{
    pthread_t waiters[WAITERS];
    pthread_mutex_lock(&outer);
    pthread_mutex_lock(&inner);
    for (int w = 0; w < WAITERS; w++)
        CHECK(pthread_create(&waiters[w], NULL, wait_for_outer, NULL) == 0);
    usleep(100000);
    puts("about to fault");
    fflush(stdout);
    *(volatile char *)forbidden = 1;
    errx(1, "survived the fault");
}

int main(void)
{
    pthread_t crasher;
    void *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(forbidden != MAP_FAILED);
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    CHECK(pthread_create(&crasher, NULL, crash_holding_locks, forbidden) == 0);
    pthread_join(crasher, NULL);
    return 1;
}
