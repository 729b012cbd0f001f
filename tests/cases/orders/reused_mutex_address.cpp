/* Two different std::mutex objects live one after the other in the same slot, with no init or
 * destroy call. One is locked before stats_lock and the other after it, but they never exist
 * together, so there is no cycle.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <unistd.h>

struct Transfer {
    std::mutex lock;
    int bytes = 64;
};

static std::mutex stats_lock;
static std::optional<Transfer> slot;
static std::atomic<bool> slot_taken;
static int total_bytes;

static Transfer &claim_slot()
{
    while (slot_taken.exchange(true))
        usleep(1000);
    return slot.emplace();
}

static void release_slot()
{
    slot.reset();
    slot_taken = false;
}

static void run_upload()
{
    Transfer &upload = claim_slot();
    {
        std::lock_guard<std::mutex> own(upload.lock);
        std::lock_guard<std::mutex> stats(stats_lock);
        total_bytes += upload.bytes;
    }
    release_slot();
}

static void run_download()
{
    Transfer &download = claim_slot();
    {
        std::lock_guard<std::mutex> stats(stats_lock);
        std::lock_guard<std::mutex> own(download.lock);
        total_bytes += download.bytes;
    }
    release_slot();
}

int main()
{
    std::thread uploader(run_upload);
    run_download();
    uploader.join();
    return total_bytes != 128;
}
