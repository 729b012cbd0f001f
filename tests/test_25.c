/* A ring of six threads: a pipeline's last stage feeds its first.
 * Expected: deadlock detected
 * Report names: stages pass_on
 */
#include "suite.h"

enum { THREADS = 6 };

static pthread_mutex_t stages[THREADS] = {[0 ... THREADS - 1] = UNLOCKED};

static void pass_on(int id)
{
    hold_then_take(&stages[id], &stages[(id + 1) % THREADS], THREADS);
}

int main(void)
{
    start(THREADS, pass_on);
    join_all();
    return 0;
}
