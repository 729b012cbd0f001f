/* Threads block in the calls that a ptrace stop disturbs, until the input ends. One prints "tick"
 * whenever a one-second timeout runs out, which a restarted call would keep putting off.
 */
#include "../../cases/case.h"

#include <sys/epoll.h>
#include <sys/socket.h>

enum { BYTES = 1 << 20 };

static int sockets[2], long_pipe[2];
static char buffer[BYTES];
static sigset_t wake_up;

static void in_epoll(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
}

static void in_sigwaitinfo(void)
{
    CHECK(sigwaitinfo(&wake_up, NULL) == SIGUSR1);
}

static void in_timed_recv(void)
{
    char byte;
    struct timeval hour = {.tv_sec = 3600};
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
    CHECK(recv(sockets[0], &byte, 1, 0) == 1);
}

static void in_long_write(void)
{
    CHECK(write(long_pipe[1], buffer, BYTES) == BYTES);
    close(long_pipe[1]);
}

static void tick(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event;
    for (;;) {
        CHECK(epoll_wait(poller, &event, 1, 1000) == 0);
        say("tick");
    }
}

int main(void)
{
    char sink[4096];
    sigemptyset(&wake_up);
    sigaddset(&wake_up, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wake_up, NULL);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(long_pipe) == 0);
    pthread_t waiter = start(in_sigwaitinfo), receiver = start(in_timed_recv);
    pthread_t writer = start(in_long_write);
    start(tick);
    say("ready");
    in_epoll();
    kill(getpid(), SIGUSR1);
    CHECK(send(sockets[1], "", 1, 0) == 1);
    while (read(long_pipe[0], sink, sizeof sink) > 0)
        continue;
    finish(waiter);
    finish(receiver);
    finish(writer);
    say("right");
}
