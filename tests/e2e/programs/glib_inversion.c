/* Two GMutexes in opposite orders. GLib reaches its wait by a tail call. */
#include <pthread.h>

/* As in glib.h, which would need compiler flags. */
typedef union {
    void *words;
} GMutex;
void g_mutex_lock(GMutex *mutex);

static GMutex index_lock, store_lock;
static pthread_barrier_t both;

static void *compact(void *argument)
{
    g_mutex_lock(&store_lock);
    pthread_barrier_wait(&both);
    g_mutex_lock(&index_lock);
    return argument;
}

int main(void)
{
    pthread_t compactor;
    pthread_barrier_init(&both, NULL, 2);
    g_mutex_lock(&index_lock);
    pthread_create(&compactor, NULL, compact, NULL);
    pthread_barrier_wait(&both);
    g_mutex_lock(&store_lock);
    return 0;
}
