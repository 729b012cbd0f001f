/* Recovers a robust mutex from EOWNERDEAD, gets EDEADLK from an errorcheck mutex and nests a
 * recursive one. Each looks like a dead owner or self-deadlock unless type and return value are
 * read.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { ROUNDS = 10, DEPTH = 100 };

static pthread_mutex_t robust;
static pthread_mutex_t errorcheck = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_barrier_t robust_taken;

static void *die_holding_robust(void *unused)
{
    CHECK(pthread_mutex_lock(&robust) == 0);
    pthread_barrier_wait(&robust_taken);
    usleep(10000);
    return unused;
}

static void inherit_robust(void)
{
    pthread_t owner;
    CHECK(pthread_create(&owner, NULL, die_holding_robust, NULL) == 0);
    pthread_barrier_wait(&robust_taken);
    CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD);
    CHECK(pthread_join(owner, NULL) == 0);
}

int main(void)
{
    pthread_mutexattr_t attr;
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&robust, &attr) == 0);
    pthread_barrier_init(&robust_taken, NULL, 2);
    for (int round = 0; round < ROUNDS; round++) {
        inherit_robust();
        CHECK(pthread_mutex_consistent(&robust) == 0);
        CHECK(pthread_mutex_unlock(&robust) == 0);
    }
    inherit_robust();
    CHECK(pthread_mutex_unlock(&robust) == 0);
    CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
    puts("robust: recovered, then abandoned");

    CHECK(pthread_mutex_lock(&errorcheck) == 0);
    CHECK(pthread_mutex_lock(&errorcheck) == EDEADLK);
    CHECK(pthread_mutex_unlock(&errorcheck) == 0);
    CHECK(pthread_mutex_unlock(&errorcheck) == EPERM);
    puts("errorcheck: EDEADLK and EPERM");

    /* Retaking recursive under errorcheck cannot block, so it is no inversion. */
    CHECK(pthread_mutex_lock(&recursive) == 0);
    CHECK(pthread_mutex_lock(&errorcheck) == 0);
    for (int depth = 1; depth < DEPTH; depth++)
        CHECK(pthread_mutex_lock(&recursive) == 0);
    CHECK(pthread_mutex_unlock(&errorcheck) == 0);
    for (int depth = 0; depth < DEPTH; depth++)
        CHECK(pthread_mutex_unlock(&recursive) == 0);
    CHECK(pthread_mutex_unlock(&recursive) == EPERM);
    printf("recursive: depth %d\n", DEPTH);
    return 0;
}
