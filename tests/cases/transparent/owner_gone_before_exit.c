/* A thread waits for a mutex whose owner is long gone, while main sleeps and then exits.
 * Expected: no deadlock detected
 * May remark: whose owner had gone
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
