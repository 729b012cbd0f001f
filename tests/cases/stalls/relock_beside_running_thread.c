/* A thread relocks its own plain mutex while main keeps running and could unlock it. That becomes
 * a deadlock once it has lasted the stall time.
 * Expected: deadlock detected
 * Report names: spool_lock relock
 * Options: --stall 500ms
 */
#include "../case.h"

static pthread_mutex_t spool_lock = PTHREAD_MUTEX_INITIALIZER;

static void relock(void)
{
    nest(&spool_lock, &spool_lock);
}

int main(void)
{
    start(relock);
    for (;;)
        usleep(10000);
}
