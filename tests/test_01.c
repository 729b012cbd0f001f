/* One thread, one lock.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { ROUNDS = 100 };

static pthread_mutex_t lock = UNLOCKED;
static long total;

int main(void)
{
    for (int round = 0; round < ROUNDS; round++)
        count_under(&lock, &total);
    return check_total(total, ROUNDS);
}
