/* Both threads write while they hold an rwlock only for reading.
 * Expected: data race detected
 * Report names: total add_one
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

static void add_one(void)
{
    pthread_rwlock_rdlock(&table_lock);
    total++;
    pthread_rwlock_unlock(&table_lock);
}

int main(void)
{
    take_turn(add_one);
    take_turn(add_one);
}
