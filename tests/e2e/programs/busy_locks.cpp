/* A healthy service whose threads queue for GLib's or Abseil's locks, as its argument says, and
 * often for long. It prints "ready", runs until its input ends, and prints "right" if its books
 * balance and no sleep was disturbed.
 */
#include <absl/synchronization/mutex.h>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <glib.h>
#include <memory>
#include <thread>
#include <unistd.h>
#include <vector>

namespace
{
struct GlibLocks {
    GMutex debits{}, credits{};
    GCond posted{};
    using Guard = std::unique_ptr<GMutex, void (*)(GMutex *)>;

    static Guard lock(GMutex &mutex)
    {
        g_mutex_lock(&mutex);
        return {&mutex, g_mutex_unlock};
    }
    void notify()
    {
        g_cond_broadcast(&posted);
    }
    void wait()
    {
        g_cond_wait(&posted, &debits);
    }
};

struct AbseilLocks {
    absl::Mutex debits, credits;
    absl::CondVar posted;

    static absl::MutexLock lock(absl::Mutex &mutex)
    {
        return absl::MutexLock(&mutex);
    }
    void notify()
    {
        posted.SignalAll();
    }
    void wait()
    {
        posted.Wait(&debits);
    }
};

std::atomic<bool> stopping, audits_over;
long debited, credited;

void check(bool is_right)
{
    if (!is_right)
        abort();
}

template <typename Locks> void post(Locks &locks)
{
    for (unsigned round = 0; !audits_over; round++) {
        const auto debits = Locks::lock(locks.debits);
        const auto credits = Locks::lock(locks.credits);
        debited++;
        locks.notify();
        check(usleep(round % 4 * 15000) == 0);
        credited++;
    }
}

template <typename Locks> void audit(Locks &locks)
{
    while (!stopping) {
        const auto debits = Locks::lock(locks.debits);
        locks.wait();
        const auto credits = Locks::lock(locks.credits);
        check(debited == credited);
    }
}

template <typename Locks> void serve()
{
    Locks locks;
    std::vector<std::thread> threads;
    for (const auto job : {audit<Locks>, audit<Locks>, post<Locks>, post<Locks>, post<Locks>})
        threads.emplace_back(job, std::ref(locks));
    check(puts("ready") > 0 && fflush(stdout) == 0);
    while (getchar() != EOF)
        continue;
    stopping = true;
    for (size_t i = 0; i < threads.size(); i++) {
        audits_over = i >= 2;
        threads[i].join();
    }
    check(debited == credited && puts("right") > 0);
}
} // namespace

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "glib") == 0)
        serve<GlibLocks>();
    else
        serve<AbseilLocks>();
}
