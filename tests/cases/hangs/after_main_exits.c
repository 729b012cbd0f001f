/* Two threads deadlock after the main thread has exited, leaving a zombie leader.
 * Expected: deadlock detected
 * Report names: north_lock south_lock go_north go_south
 * Except core: skipped; gcore cannot attach to a zombie leader
 */
#include "../case.h"

static pthread_mutex_t north_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t south_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t leader;

static void go_north(void)
{
    cross(&south_lock, &north_lock);
}

static void go_south(void)
{
    finish(leader);
    cross(&north_lock, &south_lock);
}

int main(void)
{
    leader = pthread_self();
    start(go_north);
    start(go_south);
    pthread_exit(NULL);
}
