/* A reader wants a mutex whose owner wants to write. Main keeps running, so the proof needs to
 * know who the reader is.
 * Expected: deadlock detected
 * Report names: routes_lock stats_lock look_up add_route
 * Moving threads: 1
 * Except none look core: unproven; memory does not record an rwlock's readers
 */
#include "../case.h"

static pthread_rwlock_t routes_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER;

static void look_up(void)
{
    pthread_rwlock_rdlock(&routes_lock);
    meet(2);
    pthread_mutex_lock(&stats_lock);
}

static void add_route(void)
{
    pthread_mutex_lock(&stats_lock);
    meet(2);
    pthread_rwlock_wrlock(&routes_lock);
}

int main(void)
{
    start(look_up);
    start(add_route);
    for (;;)
        usleep(10000);
}
