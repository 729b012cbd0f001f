/* A client sends its whole upload before it reads, and the server echoes as it goes, so both
 * block with every buffer full.
 * Expected: deadlock detected
 * Variants: tcp autotuned unix
 * Report names: upload echo_back descriptor
 * Report omits: polls
 * Except core: skipped; gcore cuts the send short, which ends the hang
 */
#include "../connection.h"

static int ends[2];

static void echo_back(void)
{
    static char block[BLOCK_BYTES];
    close(ends[0]);
    for (ssize_t got; (got = read(ends[1], block, sizeof block)) > 0;)
        CHECK(write(ends[1], block, got) == got);
}

static void upload(void)
{
    close(ends[1]);
    CHECK(flood(ends[0]));
    shutdown(ends[0], SHUT_WR);
    drain(ends[0]);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (variant_is(argv, "unix"))
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    else
        tcp_pair(ends, variant_is(argv, "tcp") ? 2 * BLOCK_BYTES : 0);
    start_child(echo_back);
    upload();
}
