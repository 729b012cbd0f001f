/* The common C++ service main(): wait on a condition variable until a SIGTERM handler notifies it.
 * The signal comes from a child here, so that the case stands alone; systemd or Ctrl-C is the same.
 * Expected: no deadlock detected
 * Exit: 0
 */
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <unistd.h>

static std::mutex lock;
static std::condition_variable stopped;
static std::atomic<bool> stop;

int main(int argc, char **)
{
    std::signal(SIGTERM, [](int) {
        stop = true;
        stopped.notify_all();
    });
    if (argc == 1 && fork() == 0) {
        sleep(1);
        kill(getppid(), SIGTERM);
        _exit(0);
    }
    std::unique_lock<std::mutex> held(lock);
    stopped.wait(held, [] { return stop.load(); });
    puts("shut down cleanly");
}
