/* Layers lock high then low, but one path goes low then high.
 * Expected: deadlock detected
 * Report names: cache_lock disk_lock serve_request finish_write
 */
#include "suite.h"

static pthread_mutex_t session_lock = UNLOCKED, cache_lock = UNLOCKED, disk_lock = UNLOCKED;

static void serve_request(int id)
{
    pthread_mutex_lock(&session_lock);
    hold_then_take(&cache_lock, &disk_lock, 2);
    pthread_mutex_unlock(&session_lock);
}

static void finish_write(int id)
{
    hold_then_take(&disk_lock, &cache_lock, 2); /* calls back up into the cache */
}

int main(void)
{
    start(1, serve_request);
    start(1, finish_write);
    join_all();
    return 0;
}
