/* A non-leader thread holding locks re-executes the program three times, and each image uses the
 * opposite lock order. The thread takes over the leader's tid, and all hooks and lock history
 * must be renewed.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { LAST_GENERATION = 3 };

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static int generation;

static void lock_both(void)
{
    CHECK(pthread_mutex_lock(&locks[generation % 2]) == 0);
    CHECK(pthread_mutex_lock(&locks[1 - generation % 2]) == 0);
}

static void lock_repeatedly(void)
{
    for (int i = 0; i < 500; i++) {
        lock_both();
        pthread_mutex_unlock(&locks[0]);
        pthread_mutex_unlock(&locks[1]);
    }
}

static void *exec_next_generation(void *unused)
{
    char path[PATH_MAX] = "", marker[64];
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    snprintf(marker, sizeof marker, "%d %d", generation + 1, getpid());
    CHECK(setenv("EXEC_FROM_WORKER_STATE", marker, 1) == 0);
    lock_repeatedly();
    lock_both();
    usleep(20000);
    CHECK(execl(path, path, (char *)NULL) != -1);
    return unused;
}

int main(void)
{
    pthread_t worker;
    int original_pid = getpid();
    const char *marker = getenv("EXEC_FROM_WORKER_STATE");
    if (marker)
        CHECK(sscanf(marker, "%d %d", &generation, &original_pid) == 2);
    CHECK(getpid() == original_pid && gettid() == original_pid);
    lock_repeatedly();
    printf("generation %d\n", generation);
    fflush(stdout);
    if (generation == LAST_GENERATION)
        return 0;
    CHECK(pthread_create(&worker, NULL, exec_next_generation, NULL) == 0);
    for (;;) {
        lock_repeatedly();
        usleep(1000);
    }
}
