/* Every lock is taken by one function, so its callers are where the fault is.
 * Expected: potential deadlock detected
 * Report matches: deadlock:\^(pay|refund)\$
 * Summary: pay refund
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t accounts, ledger;

static void checked_lock(pthread_mutex_t *lock)
{
    CHECK(pthread_mutex_lock(lock) == 0);
}

static void unlock_both(void)
{
    pthread_mutex_unlock(&accounts);
    pthread_mutex_unlock(&ledger);
}

static void pay(void)
{
    checked_lock(&accounts);
    checked_lock(&ledger);
    unlock_both();
}

static void refund(void)
{
    checked_lock(&ledger);
    checked_lock(&accounts);
    unlock_both();
}

int main(void)
{
    take_turn(pay);
    take_turn(refund);
}
