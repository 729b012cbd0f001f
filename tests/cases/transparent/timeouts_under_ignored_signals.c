/* Ignored signals keep coming until a timeout expires, so it must not start over each time.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 * Variants: epoll socket
 */
#include "../case.h"

#include <sys/epoll.h>
#include <sys/socket.h>

static void pester(void)
{
    for (const pid_t parent = getppid(); kill(parent, SIGWINCH) == 0;)
        usleep(20000);
}

int main(int argc, char **argv)
{
    (void)argc;
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0},
                     sizeof(struct timeval)) == 0);
    const pid_t child = start_child(pester);
    if (variant_is(argv, "epoll"))
        CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000) == 0);
    else
        CHECK(recv(ends[0], &(char){0}, 1, 0) == -1 && errno == EAGAIN);
    kill(child, SIGKILL);
    finish_child(child);
}
