/* The only reader waits for the sender to exit. A third process, which has just the sending end,
 * shuts that down.
 * Expected: no deadlock detected
 * Options: --stall 0.3
 */
#include "../connection.h"

static int ends[2];

static void send_all(void)
{
    close(ends[1]);
    CHECK(!flood(ends[0]));
}

static void shut_down_late(void)
{
    close(ends[1]);
    sleep(2);
    shutdown(ends[0], SHUT_WR);
}

int main(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t sender = start_child(send_all), sibling = start_child(shut_down_late);
    close(ends[0]);
    CHECK(finish_child(sender) == 0);
    return finish_child(sibling);
}
