/* A nested read is safe on a default rwlock, writer or not.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

static void read_twice(void)
{
    pthread_rwlock_rdlock(&table_lock);
    pthread_rwlock_rdlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
}

static void update(void)
{
    pthread_rwlock_wrlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
}

int main(void)
{
    take_turn(read_twice);
    take_turn(update);
}
