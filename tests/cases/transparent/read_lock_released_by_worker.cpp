/* A read lock travels with a job to a worker, which releases it. The submitter then asks for the
 * write lock, and so waits for the job. glibc's read locks have no owner, so this works natively.
 * Expected: no deadlock detected
 * Exit: 0
 */
#include <chrono>
#include <cstdio>
#include <mutex>
#include <shared_mutex>
#include <thread>

int main()
{
    std::shared_mutex table;
    std::thread job([held = std::shared_lock(table)]() mutable {
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
        held.unlock();
    });
    {
        std::unique_lock writing(table);
    }
    job.join();
    puts("done");
}
