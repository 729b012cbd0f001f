/* Mostly lock-free work, with one unnested critical section.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { THREADS = 4, ROUNDS = 100000 };

static pthread_mutex_t lock = UNLOCKED;
static atomic_long steps;
static long finished;

static void work_then_report(int id)
{
    for (int round = 0; round < ROUNDS; round++)
        steps++;
    count_under(&lock, &finished);
}

int main(void)
{
    start(THREADS, work_then_report);
    join_all();
    return check_total(steps, (long)THREADS * ROUNDS) || check_total(finished, THREADS);
}
