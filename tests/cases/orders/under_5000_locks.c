/* One side holds 5,000 locks, and lets go of them oldest first.
 * Expected: potential deadlock detected
 * Report names: take_all take_last
 */
#include "../case.h"

enum { COUNT = 5000 };
static pthread_mutex_t locks[COUNT], quota;

static void take_all(void)
{
    for (int i = 0; i < COUNT; i++)
        pthread_mutex_lock(&locks[i]);
    touch(&quota);
    for (int i = 0; i < COUNT; i++)
        pthread_mutex_unlock(&locks[i]);
}

static void take_last(void)
{
    nest(&quota, &locks[COUNT - 1]);
}

int main(void)
{
    take_turn(take_all);
    take_turn(take_last);
}
