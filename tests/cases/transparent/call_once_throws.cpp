/* Throws out of std::call_once and retries, from several threads at once. The exception must
 * unwind through a hooked pthread_once, and the retry is not a recursive call.
 * Expected: no deadlock detected
 * Exit: 0
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <atomic>
#include <err.h>
#include <mutex>
#include <pthread.h>
#include <stdexcept>
#include <stdio.h>
#include <thread>
#include <vector>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
constexpr int rounds = 50, callers = 4, failures_before_success = 3;

static std::mutex config_lock;
static std::atomic<int> caught;

struct Service {
    std::once_flag started;
    int attempts = 0;

    void start()
    {
        std::lock_guard<std::mutex> guard(config_lock);
        std::this_thread::yield();
        if (++attempts <= failures_before_success)
            throw std::runtime_error("not ready");
    }

    void ensure_started()
    {
        for (;;) {
            try {
                std::call_once(started, &Service::start, this);
                return;
            } catch (const std::runtime_error &) {
                caught++;
            }
        }
    }
};

int main()
{
    std::vector<Service> services(rounds);
    for (Service &service : services) {
        std::vector<std::thread> threads;
        for (int i = 0; i < callers; i++)
            threads.emplace_back(&Service::ensure_started, &service);
        for (std::thread &thread : threads)
            thread.join();
        CHECK(service.attempts == failures_before_success + 1);
    }
    CHECK(caught == rounds * failures_before_success);
    printf("%d services started after %d exceptions\n", rounds, caught.load());
    return 0;
}
