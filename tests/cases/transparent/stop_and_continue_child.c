/* Stops and continues a threaded child which is busy locking, checking that it really freezes and
 * that waitpid sees each change. A tracer may resume a group-stop, hide it, or call it a hang.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { CYCLES = 5, WORKERS = 2 };

static struct {
    atomic_long progress;
    atomic_int quit;
} * shared;
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;

static void *make_progress(void *unused)
{
    while (!shared->quit) {
        pthread_mutex_lock(&outer);
        pthread_mutex_lock(&inner);
        shared->progress++;
        pthread_mutex_unlock(&inner);
        pthread_mutex_unlock(&outer);
    }
    return unused;
}

static void run_child(void)
{
    pthread_t workers[WORKERS];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, make_progress, NULL) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    _exit(5);
}

int main(void)
{
    int status;
    long frozen_at = 0;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        run_child();
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        while (shared->progress == frozen_at)
            usleep(1000);
        CHECK(kill(child, SIGSTOP) == 0);
        CHECK(waitpid(child, &status, WUNTRACED) == child);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
        frozen_at = shared->progress;
        usleep(100000);
        CHECK(shared->progress == frozen_at);
        CHECK(kill(child, SIGCONT) == 0);
        CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    }
    shared->quit = 1;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
    printf("child stopped and continued %d times\n", CYCLES);
    return 0;
}
