/* Five threads build the chain L0 to L4, and the last takes L4 then L0. They start apart, so a
 * native run normally finishes.
 * Expected: potential deadlock detected
 * Report names: chain
 */
#include "suite.h"

enum { THREADS = 5, ROUNDS = 10 };

static pthread_mutex_t chain[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};
static long totals[THREADS];

static void link_to_next(int id)
{
    usleep(id * 10 * MILLISECOND);
    for (int round = 0; round < ROUNDS; round++)
        count_under_both(&chain[id], &chain[(id + 1) % THREADS], &totals[id]);
}

int main(void)
{
    start(THREADS, link_to_next);
    join_all();
    return check_total(totals[0] + totals[1] + totals[2] + totals[3] + totals[4],
                       (long)THREADS * ROUNDS);
}
