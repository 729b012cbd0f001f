/* A cycle through the standard library's mutex types and guards, built without inlining.
 * Expected: deadlock detected
 * Report names: index_lock cache_lock rebuild_index refresh_cache
 * Build: -O0
 */
#include "../case.h"

#include <mutex>
#include <shared_mutex>
#include <thread>

static std::recursive_mutex index_lock;
static std::shared_mutex cache_lock;

static void rebuild_index()
{
    std::scoped_lock index(index_lock);
    meet(2);
    std::shared_lock cache(cache_lock);
}

static void refresh_cache()
{
    std::unique_lock cache(cache_lock);
    meet(2);
    std::lock_guard index(index_lock);
}

int main()
{
    std::thread indexer(rebuild_index), refresher(refresh_cache);
    indexer.join();
    refresher.join();
}
