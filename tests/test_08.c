/* A ring of three threads: each holds its own station and wants the next.
 * Expected: deadlock detected
 * Report names: stations hand_over
 */
#include "suite.h"

enum { THREADS = 3 };

static pthread_mutex_t stations[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};

static void hand_over(int id)
{
    hold_then_take(&stations[id], &stations[(id + 1) % THREADS], THREADS);
}

int main(void)
{
    start(THREADS, hand_over);
    join_all();
    return 0;
}
