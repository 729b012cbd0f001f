/* Two thousand pairs of locks are inverted by the same two call sites.
 * Expected: potential deadlock detected
 * Report names: deposit withdraw
 */
#include "../case.h"

enum { PAIRS = 2000 };

static pthread_mutex_t accounts[PAIRS], ledgers[PAIRS];

static void deposit(void)
{
    for (int i = 0; i < PAIRS; i++)
        nest(&accounts[i], &ledgers[i]);
}

static void withdraw(void)
{
    for (int i = 0; i < PAIRS; i++)
        nest(&ledgers[i], &accounts[i]);
}

int main(void)
{
    take_turn(deposit);
    take_turn(withdraw);
}
