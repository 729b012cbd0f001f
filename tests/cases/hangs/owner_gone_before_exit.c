/* A thread waits for a mutex whose owner is long gone, while main sleeps and then exits.
 * Expected: deadlock detected
 * Report names: state_lock take_state
 * Except look core: skipped; it ends by itself
 */
#include "../case.h"

static pthread_mutex_t state_lock;

static void take_state(void)
{
    pthread_mutex_lock(&state_lock);
}

int main(void)
{
    finish(start(take_state));
    start(take_state);
    sleep(1);
}
