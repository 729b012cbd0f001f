/* Three threads pick their pair of locks by role: A-B, B-C and C-A.
 * Expected: potential deadlock detected
 * Report names: lock_a lock_b lock_c
 */
#include "suite.h"

enum { THREADS = 3, ROUNDS = 50 };

static pthread_mutex_t lock_a = UNLOCKED, lock_b = UNLOCKED, lock_c = UNLOCKED;
static long total;

static void play_role(int id)
{
    pthread_mutex_t *const pairs[THREADS][2] = {
        {&lock_a, &lock_b}, {&lock_b, &lock_c}, {&lock_c, &lock_a}};
    for (int round = 0; round < ROUNDS; round++)
        count_under_all(pairs[id], 2, &total);
}

int main(void)
{
    start(THREADS, play_role);
    join_all();
    return check_total(total, (long)THREADS * ROUNDS);
}
