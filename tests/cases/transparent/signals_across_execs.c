/* A program execs itself again and again, with the signals that do nothing by default blocked and
 * pending, or while it is being stopped and continued. None is lost, and none is added.
 * Expected: no deadlock detected
 * Variants: one all stopped
 */
#include "../case.h"

enum { EXECS = 60 };
static const int idle[] = {SIGURG, SIGWINCH, SIGCHLD};

static void stop_and_continue(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        kill(child, SIGSTOP);
        CHECK(waitpid(child, &status, WUNTRACED) == child);
        if (!WIFSTOPPED(status))
            break;
        kill(child, SIGCONT);
        usleep(300);
    }
    CHECK(status == 0);
    exit(0);
}

int main(int argc, char **argv)
{
    const int blocked = variant_is(argv, "one") ? 1 : variant_is(argv, "all") ? 3 : 0;
    const long left = argc > 2 ? strtol(argv[2], NULL, 10) : EXECS;
    sigset_t mask, pending;
    sigemptyset(&mask);
    for (int i = 0; left == EXECS && i < blocked; i++)
        sigaddset(&mask, idle[i]);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    if (left == EXECS && blocked)
        raise(SIGURG);
    const pid_t child = left == EXECS && !blocked ? fork() : 0;
    if (child)
        stop_and_continue(child);
    sigpending(&pending);
    for (int i = 0; i < blocked; i++)
        CHECK(sigismember(&pending, idle[i]) == (idle[i] == SIGURG));
    CHECK(fcntl(STDERR_FILENO + 1, F_GETFD) == -1);
    char next[16];
    snprintf(next, sizeof next, "%ld", left - 1);
    return left ? execl(argv[0], argv[0], argv[1], next, NULL) : 0;
}
