/* The native method of Waits.java: two callers deadlock on pthread mutexes. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER,
                       index_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int inside;

void Java_Waits_lockBoth(void *environment, void *class, unsigned char reversed);

void Java_Waits_lockBoth(void *environment, void *class, unsigned char reversed)
{
    (void)environment;
    (void)class;
    pthread_mutex_lock(reversed ? &index_lock : &cache_lock);
    for (inside++; inside < 2;)
        usleep(1000);
    pthread_mutex_lock(reversed ? &cache_lock : &index_lock);
    inside--;
}
