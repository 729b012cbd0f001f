/* A reader of a writer-preferring rwlock reads again after a writer has queued behind it.
 * Expected: deadlock detected
 * Report names: table_lock read_twice update_table
 */
#include "../case.h"

static pthread_rwlock_t table_lock;

static void update_table(void)
{
    meet(2);
    pthread_rwlock_wrlock(&table_lock);
}

static void try_reading(void)
{
    while (pthread_rwlock_tryrdlock(&table_lock) == 0) {
        pthread_rwlock_unlock(&table_lock);
        usleep(500);
    }
}

static void read_twice(void)
{
    pthread_rwlock_rdlock(&table_lock);
    meet(2);
    try_reading(); /* fails once the writer is queued */
    pthread_rwlock_rdlock(&table_lock);
}

int main(void)
{
    init_writer_preferring(&table_lock);
    run_both(read_twice, update_table);
}
