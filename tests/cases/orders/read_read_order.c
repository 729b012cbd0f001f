/* Two threads nest two rwlocks in opposite orders, but both only ever read schema_lock, so
 * neither can be kept waiting on it and no cycle can close.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include <pthread.h>

static pthread_rwlock_t schema_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t rows_lock = PTHREAD_RWLOCK_INITIALIZER;
static const int columns = 3;
static int cells;

static void *insert_rows(void *arg)
{
    for (int i = 0; i < 20; i++) {
        pthread_rwlock_rdlock(&schema_lock);
        pthread_rwlock_wrlock(&rows_lock);
        cells += columns;
        pthread_rwlock_unlock(&rows_lock);
        pthread_rwlock_unlock(&schema_lock);
    }
    return arg;
}

static int count_rows(void)
{
    pthread_rwlock_rdlock(&rows_lock);
    pthread_rwlock_rdlock(&schema_lock);
    int rows = cells / columns;
    pthread_rwlock_unlock(&schema_lock);
    pthread_rwlock_unlock(&rows_lock);
    return rows;
}

int main(void)
{
    pthread_t inserter;
    pthread_create(&inserter, NULL, insert_rows, NULL);
    for (int i = 0; i < 20; i++)
        count_rows();
    pthread_join(inserter, NULL);
    return count_rows() != 20;
}
