/* Two threads take two locks in opposite orders, beside a heartbeat. The argument names the type,
 * none of which records its owner.
 */
#include <absl/synchronization/mutex.h>
#include <atomic>
#include <glib.h>
#include <mutex>
#include <omp.h>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline, noipa))

namespace
{
std::string type;
std::atomic<int> arrived;
GMutex glib_locks[2];
absl::Mutex abseil_locks[2];
omp_lock_t openmp_locks[2];
std::shared_mutex shared_locks[2];

void meet()
{
    for (arrived++; arrived < 2;)
        usleep(1000);
}

NOT_INLINED void nest(int outer, int inner)
{
    if (type == "gmutex") {
        g_mutex_lock(&glib_locks[outer]);
        meet();
        g_mutex_lock(&glib_locks[inner]);
        g_mutex_unlock(&glib_locks[inner]);
        g_mutex_unlock(&glib_locks[outer]);
    } else if (type == "abseil_guard") {
        const absl::MutexLock first(&abseil_locks[outer]);
        meet();
        const absl::MutexLock second(&abseil_locks[inner]);
    } else if (type == "abseil_calls") {
        abseil_locks[outer].Lock();
        meet();
        abseil_locks[inner].Lock();
        abseil_locks[outer].Unlock();
        abseil_locks[inner].Unlock();
    } else if (type == "openmp") {
        omp_set_lock(&openmp_locks[outer]);
        meet();
        omp_set_lock(&openmp_locks[inner]);
        omp_unset_lock(&openmp_locks[inner]);
        omp_unset_lock(&openmp_locks[outer]);
    } else {
        const std::shared_lock first(shared_locks[outer]);
        meet();
        const std::unique_lock second(shared_locks[inner]);
    }
    arrived++;
}
} // namespace

int main(int argc, char **argv)
{
    type = argv[argc - 1];
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    for (omp_lock_t &lock : openmp_locks)
        omp_init_lock(&lock);
    std::thread(nest, 0, 1).detach();
    std::thread(nest, 1, 0).detach();
    for (;;)
        usleep(100000);
}
