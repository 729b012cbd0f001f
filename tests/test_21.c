/* Four threads visit three locks in different orders, releasing each before taking the next.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 4, ROUNDS = 60, LOCKS = 3 };

static pthread_mutex_t locks[LOCKS] = {[0 ... LOCKS - 1] = UNLOCKED};
static long totals[LOCKS];

static void visit(int id)
{
    const int step = 1 + id % 2;
    for (int round = 0; round < ROUNDS; round++) {
        const int next = (id + round * step) % LOCKS;
        count_under(&locks[next], &totals[next]);
    }
}

int main(void)
{
    start(THREADS, visit);
    join_all();
    return check_total(totals[0] + totals[1] + totals[2], (long)THREADS * ROUNDS);
}
