/* A child ends just before a socket's receive timeout expires. Were its SIGCHLD to start the
 * timeout over, the call would last until the byte that is sent much later.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 */
#include "../case.h"

#include <sys/socket.h>

enum { TIMEOUT_S = 3, CHILD_ENDS_AT_MS = 2700, BYTE_AT_MS = 5200 };
static int ends[2];

static void end_soon(void)
{
    usleep(CHILD_ENDS_AT_MS * 1000);
}

static void send_late(void)
{
    usleep(BYTE_AT_MS * 1000);
    CHECK(write(ends[1], "", 1) == 1);
}

int main(void)
{
    const struct timeval timeout = {.tv_sec = TIMEOUT_S};
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    const pid_t brief = start_child(end_soon), sender = start_child(send_late);
    const bool expired = recv(ends[0], &byte, 1, 0) == -1 && errno == EAGAIN;
    kill(sender, SIGKILL);
    finish_child(sender);
    finish_child(brief);
    CHECK(expired);
}
