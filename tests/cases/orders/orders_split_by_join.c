/* The loader has been joined before the saver is created, so their opposite orders never overlap.
 * Expected: no deadlock detected
 * Reported from: all
 * Report names: --cycles=all
 * May remark: a lock-order cycle was ruled out only by
 */
#include <pthread.h>

static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static void nest(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    pthread_mutex_lock(outer);
    pthread_mutex_lock(inner);
    pthread_mutex_unlock(inner);
    pthread_mutex_unlock(outer);
}

static void *load(void *unused)
{
    nest(&file_lock, &cache_lock);
    return unused;
}

static void *save(void *unused)
{
    nest(&cache_lock, &file_lock);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, load, NULL);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, save, NULL);
    pthread_join(thread, NULL);
    return 0;
}
