/* Closing the spool signals only the consumers' condition variable, so a producer asleep on
 * space_free is never woken and the join on it never returns.
 * Expected: deadlock detected
 * Report names: space_free submit_pages close_spool
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { SPOOL_CAPACITY = 4 };
static pthread_mutex_t spool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t page_ready = PTHREAD_COND_INITIALIZER;
static pthread_cond_t space_free = PTHREAD_COND_INITIALIZER;
static atomic_int spool_full;
static int pages, closed;

static void *submit_pages(void *arg)
{
    pthread_mutex_lock(&spool_lock);
    while (!closed) {
        if (pages < SPOOL_CAPACITY) {
            pages++;
            pthread_cond_signal(&page_ready);
        } else {
            atomic_store(&spool_full, 1);
            pthread_cond_wait(&space_free, &spool_lock);
        }
    }
    pthread_mutex_unlock(&spool_lock);
    return arg;
}

static void close_spool(pthread_t producer)
{
    pthread_mutex_lock(&spool_lock);
    closed = 1;
    pthread_cond_broadcast(&page_ready);
    pthread_mutex_unlock(&spool_lock);
    pthread_join(producer, NULL);
}

int main(void)
{
    pthread_t producer;
    pthread_create(&producer, NULL, submit_pages, NULL);
    while (!atomic_load(&spool_full))
        usleep(1000);
    close_spool(producer);
    return 0;
}
