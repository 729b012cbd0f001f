/* A thread relocks its own mutex, and another unlocks it three seconds later.
 * Expected: no deadlock detected
 */
#include "../case.h"

static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;

static void wait_for_baton(void)
{
    pthread_mutex_lock(&baton);
    meet(2);
    touch(&baton);
}

static void pass_baton(void)
{
    meet(2);
    sleep(3);
    pthread_mutex_unlock(&baton);
}

int main(void)
{
    run_both(wait_for_baton, pass_baton);
}
