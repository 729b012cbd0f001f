/* Read then mutex, against mutex then write.
 * Expected: potential deadlock detected
 * Report names: table_lock stats_lock read_first write_last
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER;

static void read_first(void)
{
    pthread_rwlock_rdlock(&table_lock);
    touch(&stats_lock);
    pthread_rwlock_unlock(&table_lock);
}

static void write_last(void)
{
    pthread_mutex_lock(&stats_lock);
    pthread_rwlock_wrlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
    pthread_mutex_unlock(&stats_lock);
}

int main(void)
{
    take_turn(read_first);
    take_turn(write_last);
}
