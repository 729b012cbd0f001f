// A thread in each wait of Abseil and of the C++ library. See test_waits.py for the comments.
#include <absl/synchronization/mutex.h>
#include <atomic>
#include <future>
#include <latch>
#include <mutex>
#include <thread>

absl::Mutex ledger, routes, inbox, gate, queue;
absl::CondVar changed, filled;
std::latch loaded(1);
std::atomic<int> phase;
bool open, asleep;
volatile int steps;

static void spawn(const char *name, void (*work)())
{
    std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        work();
    }).detach();
}

static void lock_ledger()
{
    ledger.Lock(); // locker1 locker2: mutex, absl::Mutex, ledger
    steps = 1;
}

int main()
{
    static std::promise<int> answer;
    ledger.Lock();
    routes.ReaderLock();
    spawn("locker1", lock_ledger);
    spawn("locker2", lock_ledger);
    for (int i = 0; i < 40; i++)
        spawn("crowd", lock_ledger);
    spawn("writer", [] {
        routes.Lock(); // writer: rwlock, absl::Mutex, routes
        steps = 2;
    });
    for (const char *name : {"sleeper1", "sleeper2"})
        spawn(name, [] {
            inbox.Lock();
            changed.Wait(&inbox); // sleeper1 sleeper2: condvar, absl::CondVar, changed
            steps = 3;
        });
    spawn("awaiter", [] {
        gate.LockWhen(absl::Condition(&open)); // awaiter: condvar, absl::Condition, gate
        steps = 4;
    });
    spawn("retaker", [] {
        queue.Lock();
        asleep = true;
        filled.Wait(&queue); // retaker: mutex, absl::Mutex, queue
        steps = 5;
    });
    queue.LockWhen(absl::Condition(&asleep));
    filled.Signal();
    spawn("asker", [] {
        std::future<int> reply = answer.get_future();
        reply.wait(); // asker: future, std::future
        steps = reply.get();
    });
    spawn("starter", [] {
        loaded.wait(); // starter: future|event, std::latch|std::atomic, loaded
        steps = 6;
    });
    spawn("watcher", [] {
        phase.wait(0); // watcher: event, std::atomic, phase
        steps = 7;
    });
    std::mutex own;
    own.lock();
    own.lock();
}
