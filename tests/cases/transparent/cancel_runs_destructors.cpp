/* Cancels C++ threads in pthread_cond_wait and expects every destructor to run. A wrapper frame
 * without unwind information, or a swapped return address, silently skips them.
 * Expected: no deadlock detected
 * Exit: 0
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <mutex>
#include <pthread.h>
#include <stdio.h>
#include <string>
#include <unistd.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
constexpr int rounds = 100;

static std::mutex session_lock, queue_lock, trail_lock;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER, ready = PTHREAD_COND_INITIALIZER;
static std::string trail;
static bool waiting;

struct Marker {
    char name;
    ~Marker()
    {
        std::lock_guard<std::mutex> guard(trail_lock);
        trail += name;
    }
};

[[gnu::noinline]] static void wait_forever()
{
    std::lock_guard<std::mutex> guard(queue_lock);
    Marker inner{'i'};
    waiting = true;
    pthread_cond_signal(&ready);
    for (;;)
        pthread_cond_wait(&never, queue_lock.native_handle());
}

static void *run_session(void *)
{
    thread_local Marker per_thread{'t'};
    std::lock_guard<std::mutex> guard(session_lock);
    Marker outer{'o'};
    wait_forever();
    return nullptr;
}

int main()
{
    for (int round = 0; round < rounds; round++) {
        pthread_t victim;
        void *result;
        waiting = false;
        trail.clear();
        CHECK(pthread_create(&victim, nullptr, run_session, nullptr) == 0);
        {
            std::lock_guard<std::mutex> guard(queue_lock);
            while (!waiting)
                pthread_cond_wait(&ready, queue_lock.native_handle());
        }
        usleep(500);
        CHECK(pthread_cancel(victim) == 0);
        CHECK(pthread_join(victim, &result) == 0 && result == PTHREAD_CANCELED);
        CHECK(trail == "iot");
        CHECK(session_lock.try_lock());
        session_lock.unlock();
    }
    printf("%d cancellations ran all destructors\n", rounds);
    return 0;
}
