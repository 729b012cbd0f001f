/* The only thread nests two stack mutexes in both orders. It cannot hang alone, but nothing stops
 * a second thread from running the same code, so by default this is reported.
 * Expected: potential deadlock detected
 * Report names: load_settings save_settings
 * Reported from: unguarded
 */
#include <pthread.h>

static void load_settings(pthread_mutex_t *file, pthread_mutex_t *cache)
{
    pthread_mutex_lock(file);
    pthread_mutex_lock(cache);
    pthread_mutex_unlock(cache);
    pthread_mutex_unlock(file);
}

static void save_settings(pthread_mutex_t *file, pthread_mutex_t *cache)
{
    pthread_mutex_lock(cache);
    pthread_mutex_lock(file);
    pthread_mutex_unlock(file);
    pthread_mutex_unlock(cache);
}

int main(void)
{
    pthread_mutex_t file, cache;
    pthread_mutex_init(&file, NULL);
    pthread_mutex_init(&cache, NULL);
    load_settings(&file, &cache);
    save_settings(&file, &cache);
    pthread_mutex_destroy(&file);
    pthread_mutex_destroy(&cache);
    return 0;
}
