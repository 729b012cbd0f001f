/* A parent and its child cross two process-shared mutexes.
 * Expected: deadlock detected
 * Report names: commit checkpoint
 * Except core: unproven without checkpoint; a core lacks the other process
 */
#include "../case.h"

static struct {
    pthread_mutex_t log_lock, page_lock;
    int holding;
} * store;

static void lock_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    bump(&store->holding);
    await_count(&store->holding, 2);
    pthread_mutex_lock(second);
}

static void commit(void)
{
    lock_both(&store->log_lock, &store->page_lock);
}

static void checkpoint(void)
{
    lock_both(&store->page_lock, &store->log_lock);
}

int main(void)
{
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    store = shared_memory(sizeof *store);
    pthread_mutex_init(&store->log_lock, &shared);
    pthread_mutex_init(&store->page_lock, &shared);
    start_child(commit);
    checkpoint();
}
