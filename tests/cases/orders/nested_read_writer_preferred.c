/* On a writer-preferring rwlock, a writer that queues between two nested reads blocks the second.
 * Expected: potential deadlock detected
 * Report names: table_lock read_twice
 */
#include "../case.h"

static pthread_rwlock_t table_lock;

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
    init_writer_preferring(&table_lock);
    take_turn(read_twice);
    take_turn(update);
}
