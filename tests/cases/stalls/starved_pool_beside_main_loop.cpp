/* Every worker of a pool waits for a task of the same pool, while main goes on.
 * Expected: stall
 * Options: --stall 400ms
 * Summary: index_album
 */
#include "../own_task_pool.h"

int main()
{
    const std::future<int> album = start_starved_pool();
    sleep(2);
    _exit(0);
}
