/* An ignored signal comes just before a timeout expires. Were the timeout to start over, it would
 * last until the byte that is sent much later.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 */
#include "../case.h"

#include <sys/epoll.h>
#include <sys/socket.h>

enum { TIMEOUT_S = 3, SIGNAL_AT_MS = 2800, BYTE_AFTER_MS = 2400 };
static int ends[2];

static void disturb(void)
{
    usleep(SIGNAL_AT_MS * 1000);
    kill(getppid(), SIGWINCH);
    usleep(BYTE_AFTER_MS * 1000);
    CHECK(write(ends[1], "", 1) == 1);
}

int main(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    const int poller = epoll_create1(0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
    const pid_t child = start_child(disturb);
    const struct timespec earliest = seconds_from_now(CLOCK_MONOTONIC, TIMEOUT_S);
    CHECK(epoll_wait(poller, &event, 1, TIMEOUT_S * 1000) == 0);
    CHECK(has_passed(earliest));
    kill(child, SIGKILL);
    finish_child(child);
}
