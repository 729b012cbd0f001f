/* The program's own spinlock, declared on the command line, against a std::mutex.
 * Expected: potential deadlock detected
 * Options: --lock=Spin::lock/Spin::unlock
 * Report names: stats_spin table_mutex
 */
#include "../case.h"

#include <atomic>
#include <mutex>

struct Spin {
    std::atomic_flag taken = ATOMIC_FLAG_INIT;
    __attribute__((noinline)) void lock()
    {
        while (taken.test_and_set(std::memory_order_acquire))
            continue;
    }
    __attribute__((noinline)) void unlock()
    {
        taken.clear(std::memory_order_release);
    }
};

static Spin stats_spin;
static std::mutex table_mutex;

static void count_rows()
{
    const std::lock_guard table(table_mutex);
    const std::lock_guard stats(stats_spin);
}

int main()
{
    take_turn(count_rows);
    const std::lock_guard stats(stats_spin);
    const std::lock_guard table(table_mutex);
}
