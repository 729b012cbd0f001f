/* A writer waits for a reader that has exited, or for one in another process that waits for it.
 * A thread keeps running beside it, so only knowing the reader proves anything.
 */
#include "../../cases/case.h"

static struct {
    pthread_rwlock_t table;
    pthread_mutex_t ledger;
    int reading;
} * shared;

static void tick(void)
{
    for (;;)
        usleep(10000);
}

static void read_table(void)
{
    pthread_rwlock_rdlock(&shared->table);
    bump(&shared->reading);
}

static void read_then_post(void)
{
    read_table();
    touch(&shared->ledger);
}

int main(int argc, char **argv)
{
    (void)argc;
    shared = shared_memory(sizeof *shared);
    if (variant_is(argv, "exited")) {
        finish(start(read_table));
    } else {
        pthread_rwlockattr_t table;
        pthread_mutexattr_t ledger;
        pthread_rwlockattr_init(&table);
        pthread_rwlockattr_setpshared(&table, PTHREAD_PROCESS_SHARED);
        pthread_rwlock_init(&shared->table, &table);
        pthread_mutexattr_init(&ledger);
        pthread_mutexattr_setpshared(&ledger, PTHREAD_PROCESS_SHARED);
        pthread_mutex_init(&shared->ledger, &ledger);
        pthread_mutex_lock(&shared->ledger);
        start_child(read_then_post);
        await_count(&shared->reading, 1);
    }
    start(tick);
    pthread_rwlock_wrlock(&shared->table);
}
