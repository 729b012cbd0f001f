/* Queues 20,000 numbered real-time signals at threads busy in lock calls, checking count, order
 * and siginfo. A tracer stepping over a breakpoint may drop, repeat, reorder or re-send them.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 2, SIGNALS_EACH = 10000, IN_FLIGHT = 64 };

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static sem_t credits;
static atomic_int received[WORKERS], corrupted, stop;

static void on_signal(int signo, siginfo_t *info, void *context)
{
    int worker = signo - SIGRTMIN, saved_errno = errno;
    (void)context;
    if (info->si_value.sival_int != received[worker]++ || info->si_code != SI_QUEUE ||
        info->si_pid != getpid())
        corrupted++;
    sem_post(&credits);
    errno = saved_errno;
}

static void *lock_until_stopped(void *unused)
{
    while (!stop) {
        CHECK(pthread_mutex_lock(&outer) == 0);
        CHECK(pthread_mutex_lock(&inner) == 0);
        CHECK(pthread_mutex_unlock(&inner) == 0);
        CHECK(pthread_mutex_unlock(&outer) == 0);
    }
    return unused;
}

static void take_credit(void)
{
    struct timespec signal_is_lost = {.tv_sec = time(NULL) + 10};
    CHECK(sem_timedwait(&credits, &signal_is_lost) == 0);
}

int main(void)
{
    pthread_t workers[WORKERS];
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sem_init(&credits, 0, IN_FLIGHT);
    for (int w = 0; w < WORKERS; w++) {
        CHECK(sigaction(SIGRTMIN + w, &action, NULL) == 0);
        CHECK(pthread_create(&workers[w], NULL, lock_until_stopped, NULL) == 0);
    }
    for (int n = 0; n < SIGNALS_EACH; n++)
        for (int w = 0; w < WORKERS; w++) {
            take_credit();
            CHECK(pthread_sigqueue(workers[w], SIGRTMIN + w, (union sigval){.sival_int = n}) == 0);
        }
    for (int i = 0; i < IN_FLIGHT; i++)
        take_credit();
    stop = 1;
    for (int w = 0; w < WORKERS; w++) {
        CHECK(pthread_join(workers[w], NULL) == 0);
        CHECK(received[w] == SIGNALS_EACH);
    }
    CHECK(corrupted == 0);
    printf("%d signals arrived intact and in order\n", WORKERS * SIGNALS_EACH);
    return 0;
}
