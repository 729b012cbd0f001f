/* Each thread sleeps in a function of libc that keeps its return address in a register. A pause
 * would cut the second one's wait short, so only its stack can say where it is. */
#include "../../cases/case.h"

#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/syscall.h>

static int poller, file;
static volatile int returns;

static __attribute__((noinline)) void await_events(void)
{
    struct epoll_event event;
    syscall(SYS_epoll_pwait, poller, &event, 1, -1, NULL, 8); /* sleeps in await_events */
    returns++;
}

static void serve(void)
{
    await_events();
    puts("the wait was cut short");
}

static void lock_file(void)
{
    flock(file, LOCK_EX); /* sleeps in lock_file */
    returns++;
}

int main(void)
{
    poller = epoll_create1(0);
    CHECK(flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
    file = open("lock", O_RDWR);
    start(lock_file);
    finish(start(serve));
}
