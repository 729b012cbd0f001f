/* A ring of four threads: each car blocks one lane of a junction and needs the next.
 * Expected: deadlock detected
 * Report names: lanes cross_junction
 */
#include "suite.h"

enum { THREADS = 4 };

static pthread_mutex_t lanes[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};

static void cross_junction(int id)
{
    hold_then_take(&lanes[id], &lanes[(id + 1) % THREADS], THREADS);
}

int main(void)
{
    start(THREADS, cross_junction);
    join_all();
    return 0;
}
