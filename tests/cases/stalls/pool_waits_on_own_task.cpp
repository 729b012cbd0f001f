/* Every worker of a pool waits for the future of a task that is still queued in the same pool. Main
 * waits for a future too, and a SIGTERM handler keeps that from being a proof.
 * Expected: timeout
 * Options: --timeout 1
 * Report names: index_album index_library future
 * Report omits: futex
 * Summary: index_album
 */
#include "../own_task_pool.h"

static void index_library(std::future<int> album)
{
    CHECK(album.get() == 12);
}

int main()
{
    signal(SIGTERM, [](int) {});
    index_library(start_starved_pool());
}
