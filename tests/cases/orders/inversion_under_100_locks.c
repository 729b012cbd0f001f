/* A resize holds all 100 bucket locks and then takes quota_lock; an eviction takes quota_lock and
 * then the last bucket. Only a sleep keeps them apart, so another schedule hangs.
 * Expected: potential deadlock detected
 * Report names: quota_lock bucket_locks resize_table evict_entry
 */
#include <pthread.h>
#include <unistd.h>

enum { BUCKETS = 100 };
static pthread_mutex_t bucket_locks[BUCKETS];
static pthread_mutex_t quota_lock = PTHREAD_MUTEX_INITIALIZER;
static int quota_used;

static void resize_table(void)
{
    for (int i = 0; i < BUCKETS; i++)
        pthread_mutex_lock(&bucket_locks[i]);
    pthread_mutex_lock(&quota_lock);
    quota_used += BUCKETS;
    pthread_mutex_unlock(&quota_lock);
    for (int i = BUCKETS - 1; i >= 0; i--)
        pthread_mutex_unlock(&bucket_locks[i]);
}

static void *evict_entry(void *arg)
{
    usleep(500000);
    pthread_mutex_lock(&quota_lock);
    pthread_mutex_lock(&bucket_locks[BUCKETS - 1]);
    quota_used--;
    pthread_mutex_unlock(&bucket_locks[BUCKETS - 1]);
    pthread_mutex_unlock(&quota_lock);
    return arg;
}

int main(void)
{
    pthread_t evictor;
    for (int i = 0; i < BUCKETS; i++)
        pthread_mutex_init(&bucket_locks[i], NULL);
    pthread_create(&evictor, NULL, evict_entry, NULL);
    resize_table();
    pthread_join(evictor, NULL);
    return quota_used != BUCKETS - 1;
}
