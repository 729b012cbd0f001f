/* The parent fills a socket that its child does not read, mostly because that is sending too. Each
 * variant has something that ends the send all the same.
 * Expected: no deadlock detected
 * Options: --stall 0.3
 * Variants: send_timeout unix_send_timeout user_timeout shutdown late_reader late_accept
 */
#include "../connection.h"

/* Long enough for a send that nothing could end to be proven so. */
enum { DELAY_MS = 3000 };

static int ends[2], listener = -1;

static void send_back(void)
{
    close(ends[0]);
    CHECK(!flood(ends[1]));
}

static void read_late(void)
{
    close(ends[0]);
    usleep(DELAY_MS * 1000);
    drain(listener >= 0 ? accept(listener, NULL, NULL) : ends[1]);
}

static void shut_down_late(void)
{
    usleep(DELAY_MS * 1000);
    shutdown(ends[0], SHUT_RDWR);
}

int main(int argc, char **argv)
{
    (void)argc;
    const bool is_read = variant_is(argv, "late_reader") || variant_is(argv, "late_accept");
    const struct timeval limit = {DELAY_MS / 1000, DELAY_MS % 1000 * 1000};
    if (variant_is(argv, "unix_send_timeout"))
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    else if (variant_is(argv, "late_accept"))
        listener = tcp_connect(&ends[0], 2 * BLOCK_BYTES);
    else
        tcp_pair(ends, 2 * BLOCK_BYTES);
    if (strstr(argv[1], "send_timeout"))
        CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0);
    if (variant_is(argv, "user_timeout"))
        set_option(ends[0], IPPROTO_TCP, TCP_USER_TIMEOUT, DELAY_MS);

    pid_t child = start_child(is_read ? read_late : send_back);
    if (listener < 0)
        close(ends[1]);
    if (variant_is(argv, "shutdown"))
        start(shut_down_late);
    CHECK(flood(ends[0]) == is_read);
    close(ends[0]);
    return finish_child(child);
}
