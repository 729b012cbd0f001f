/* An ignored signal meets a call just as it begins, after an identical one has slept for long.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <sys/epoll.h>

int main(void)
{
    const int poller = epoll_create1(0);
    sigset_t blocked, open;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGWINCH);
    sigprocmask(SIG_BLOCK, &blocked, &open);
    for (volatile int round = 0; round < 2; round++) {
        if (round == 1)
            raise(SIGWINCH);
        const struct timespec earliest = seconds_from_now(CLOCK_MONOTONIC, 1);
        const int result = epoll_pwait(poller, &(struct epoll_event){0}, 1, 1000, &open);
        CHECK(result == 0 ? has_passed(earliest) : errno == EINTR);
    }
}
