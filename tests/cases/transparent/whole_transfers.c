/* An ignored SIGCHLD arrives in the middle of a call that must move all its bytes, in order.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 * Variants: writev sendmsg waitall sendfile
 */
#include "../case.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { HALF = 1 << 19 };
static unsigned char sent[2 * HALF], received[2 * HALF];
static int ends[2];

static void end_soon(void)
{
    usleep(100000);
}

static void receive_all(void)
{
    CHECK(recv(ends[1], received, sizeof received, MSG_WAITALL) == sizeof received);
    CHECK(memcmp(sent, received, sizeof sent) == 0);
}

static void receive_late(void)
{
    usleep(300000);
    receive_all();
}

static void send_in_halves(void)
{
    CHECK(write(ends[0], sent, HALF) == HALF);
    usleep(300000);
    CHECK(write(ends[0], sent + HALF, HALF) == HALF);
}

static void send_file(void)
{
    const int file = memfd_create("sent", 0);
    off_t offset = 0;
    CHECK(write(file, sent, sizeof sent) == sizeof sent);
    CHECK(sendfile(ends[0], file, &offset, 2 * sizeof sent) == sizeof sent &&
          offset == sizeof sent);
}

int main(int argc, char **argv)
{
    (void)argc;
    struct iovec parts[] = {{sent, 100}, {sent, 0}, {sent + 100, HALF - 100}, {sent + HALF, HALF}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (unsigned char)(i % 251);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const bool receives = variant_is(argv, "waitall");
    const pid_t noise = start_child(end_soon),
                peer = start_child(receives ? send_in_halves : receive_late);
    if (receives)
        receive_all();
    else if (variant_is(argv, "sendfile"))
        send_file();
    else
        CHECK((variant_is(argv, "writev") ? writev(ends[0], parts, 4)
                                          : sendmsg(ends[0], &message, 0)) == sizeof sent);
    return finish_child(noise) || finish_child(peer);
}
