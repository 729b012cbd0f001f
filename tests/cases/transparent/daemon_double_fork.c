/* Closes every descriptor above 2, reuses the numbers, and double-forks a daemon which locks from
 * new threads. A wrapper loses any descriptor it kept, and the orphan still carries the hooks.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 3, ROUNDS = 1000 };

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static long total;

static void *count(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&outer);
        pthread_mutex_lock(&inner);
        total++;
        pthread_mutex_unlock(&inner);
        pthread_mutex_unlock(&outer);
    }
    return unused;
}

static void become_daemon(int report_fd)
{
    pthread_t workers[WORKERS];
    pid_t session = setsid(), daemon_pid = fork();
    CHECK(session > 0 && daemon_pid >= 0);
    if (daemon_pid > 0)
        _exit(0);
    while (getppid() == session)
        usleep(1000);
    int null_fd = open("/dev/null", O_RDWR);
    CHECK(null_fd == 3 && chdir("/") == 0 && getsid(0) == session);
    CHECK(dup2(null_fd, 0) == 0 && dup2(null_fd, 1) == 1);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, count, NULL) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    CHECK(write(report_fd, &total, sizeof total) == sizeof total);
    _exit(0);
}

int main(void)
{
    int report[2], status;
    long reported;
    closefrom(3);
    count(NULL);
    CHECK(pipe(report) == 0 && report[0] == 3 && report[1] == 4);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(report[0]);
        become_daemon(report[1]);
    }
    close(report[1]);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(read(report[0], &reported, sizeof reported) == sizeof reported);
    CHECK(reported == (WORKERS + 1) * ROUNDS);
    CHECK(read(report[0], &status, 1) == 0);
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    printf("daemon counted to %ld\n", reported);
    return 0;
}
