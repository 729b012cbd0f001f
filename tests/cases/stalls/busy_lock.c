/* A mutex is contended for longer than the stall time, but no single wait lasts.
 * Expected: no deadlock detected
 * Options: --stall 1
 */
#include "../case.h"

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_turns(void)
{
    for (int i = 0; i < 150; i++) {
        pthread_mutex_lock(&turn_lock);
        usleep(5000);
        pthread_mutex_unlock(&turn_lock);
        usleep(2000);
    }
}

int main(void)
{
    run_both(take_turns, take_turns);
}
