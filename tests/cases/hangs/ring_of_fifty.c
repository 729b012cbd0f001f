/* Fifty threads each hold one lock and want the next, while main keeps running.
 * Expected: deadlock detected
 * Report names: forks dine
 * Moving threads: 1
 */
#include "../case.h"

enum { SEATS = 50 };

static pthread_mutex_t forks[SEATS];
static int seated;

static void dine(void)
{
    int seat = bump(&seated) - 1;
    pthread_mutex_lock(&forks[seat]);
    meet(SEATS);
    pthread_mutex_lock(&forks[(seat + 1) % SEATS]);
}

int main(void)
{
    for (int i = 0; i < SEATS; i++)
        start(dine);
    for (;;)
        usleep(10000);
}
