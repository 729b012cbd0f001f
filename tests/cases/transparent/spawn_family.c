/* Runs vfork, posix_spawn, system and popen under a lock while another thread keeps locking. A
 * vfork child shares memory and TLS with its parent, so unpatching or resetting it damages the
 * parent.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { ROUNDS = 10 };

static pthread_mutex_t spawn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int stop;

static void *log_until_stopped(void *unused)
{
    while (!stop) {
        pthread_mutex_lock(&log_lock);
        pthread_mutex_unlock(&log_lock);
        usleep(20);
    }
    return unused;
}

static int exit_code(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
    return WEXITSTATUS(status);
}

static __attribute__((noinline)) pid_t vfork_and_exec(const char *path, char **argv)
{
    pid_t child = vfork();
    if (child == 0) {
        execv(path, argv);
        _exit(127);
    }
    return child;
}

int main(void)
{
    char *exit_three[] = {"sh", "-c", "exit 3", NULL}, line[16];
    pthread_t logger;
    CHECK(pthread_create(&logger, NULL, log_until_stopped, NULL) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        pid_t child;
        pthread_mutex_lock(&spawn_lock);
        CHECK(exit_code(vfork_and_exec("/bin/sh", exit_three)) == 3);
        CHECK(exit_code(vfork_and_exec("/nonexistent/sh", exit_three)) == 127);
        CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, exit_three, environ) == 0);
        CHECK(exit_code(child) == 3);
        CHECK(posix_spawn(&child, "/nonexistent/sh", NULL, NULL, exit_three, environ) == ENOENT);
        CHECK(system("exit 4") == W_EXITCODE(4, 0));
        FILE *output = popen("echo spawned", "r");
        CHECK(output && fgets(line, sizeof line, output) && strcmp(line, "spawned\n") == 0);
        CHECK(pclose(output) == 0);
        pthread_mutex_unlock(&spawn_lock);
    }
    stop = 1;
    CHECK(pthread_join(logger, NULL) == 0);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    printf("%d rounds of vfork, posix_spawn, system and popen\n", ROUNDS);
    return 0;
}
