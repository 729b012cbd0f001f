/* A test checks that a lock excludes: the child must still be waiting when its alarm ends it.
 * Expected: no deadlock detected
 * Except none: skipped; only probes see an alarm that has no handler
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int status;
    flock(open(argv[0], O_RDONLY), LOCK_EX);
    if (fork() == 0) {
        alarm(1);
        _exit(flock(open(argv[0], O_RDONLY), LOCK_EX));
    }
    wait(&status);
    puts(WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "passed" : "failed");
    return 0;
}
