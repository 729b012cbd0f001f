/* Ignored signals (SIGCHLD by default, SIGPIPE by SIG_IGN) arrive during epoll_wait, sigtimedwait
 * and poll. The kernel discards them natively but queues them for a tracee, which then sees
 * EINTR.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { EPOLL_WAIT, SIGTIMEDWAIT, POLL, CALLS, WAIT_MS = 250 };

static const char *names[CALLS] = {"epoll_wait", "sigtimedwait", "poll"};
static pthread_mutex_t loop_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static sigset_t unsent;
static int epoll_fd;

static int times_out(int call)
{
    struct timespec timeout = {.tv_nsec = WAIT_MS * 1000000L};
    if (call == EPOLL_WAIT)
        return epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, WAIT_MS) == 0;
    if (call == SIGTIMEDWAIT)
        return sigtimedwait(&unsent, NULL, &timeout) == -1 && errno == EAGAIN;
    return poll(NULL, 0, WAIT_MS) == 0;
}

static int survives(int call, int signo)
{
    pid_t parent = getpid(), child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        usleep(WAIT_MS * 1000 / 4);
        if (signo == SIGPIPE) {
            kill(parent, SIGPIPE);
            usleep(WAIT_MS * 1000);
        }
        _exit(0);
    }
    pthread_mutex_lock(&loop_lock);
    int undisturbed = times_out(call);
    const char *outcome = undisturbed ? "ok" : errno == EINTR ? "EINTR" : "wrong result";
    pthread_mutex_lock(&log_lock);
    printf("%s with %s: %s\n", names[call], signo == SIGPIPE ? "SIGPIPE" : "SIGCHLD", outcome);
    fflush(stdout);
    pthread_mutex_unlock(&log_lock);
    pthread_mutex_unlock(&loop_lock);
    CHECK(waitpid(child, NULL, 0) == child);
    return undisturbed;
}

int main(void)
{
    int passed = 0;
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&unsent);
    sigaddset(&unsent, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &unsent, NULL);
    CHECK((epoll_fd = epoll_create1(0)) >= 0);
    for (int call = 0; call < CALLS; call++) {
        passed += survives(call, SIGCHLD);
        passed += survives(call, SIGPIPE);
    }
    return passed != 2 * CALLS;
}
