/* Forks 50 times from a threaded process whose pthread_atfork handlers hold two locks across the
 * fork, and both sides go on locking. Children inherit breakpoints and state for threads that are
 * gone.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { FORKS = 50, WORKERS = 2, CHILD_TRANSFERS = 200 };

static pthread_mutex_t debit_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t credit_lock = PTHREAD_MUTEX_INITIALIZER;
static long debit, credit;
static atomic_int stop;

static void lock_both(void)
{
    CHECK(pthread_mutex_lock(&debit_lock) == 0);
    CHECK(pthread_mutex_lock(&credit_lock) == 0);
}

static void unlock_both(void)
{
    CHECK(pthread_mutex_unlock(&credit_lock) == 0);
    CHECK(pthread_mutex_unlock(&debit_lock) == 0);
}

static void transfer(void)
{
    lock_both();
    CHECK(--debit + ++credit == 0);
    unlock_both();
}

static void *transfer_until_stopped(void *unused)
{
    for (int n = 1; !stop; n++) {
        transfer();
        if (n % 100 == 0)
            usleep(50);
    }
    return unused;
}

int main(void)
{
    pthread_t workers[WORKERS];
    CHECK(pthread_atfork(lock_both, unlock_both, unlock_both) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, transfer_until_stopped, NULL) == 0);
    for (int n = 0; n < FORKS; n++) {
        int status;
        pid_t child = fork();
        CHECK(child >= 0);
        for (int i = 0; i < CHILD_TRANSFERS; i++)
            transfer();
        if (child == 0)
            _exit(10 + n);
        CHECK(waitpid(child, &status, 0) == child);
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 10 + n);
    }
    stop = 1;
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    printf("%d children saw balanced books\n", FORKS);
    return 0;
}
