/* A worker relocks its own mutex while main merely sleeps, then exits as if all were well. The
 * process never hangs, but the worker does.
 * Expected: deadlock detected
 * Report names: spool_lock flush_spool append_line
 * Except look core: skipped; the process does not stay
 */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t spool_lock = PTHREAD_MUTEX_INITIALIZER;

static void flush_spool(void)
{
    pthread_mutex_lock(&spool_lock);
    pthread_mutex_unlock(&spool_lock);
}

static void *append_line(void *unused)
{
    pthread_mutex_lock(&spool_lock);
    usleep(100000);
    flush_spool();
    pthread_mutex_unlock(&spool_lock);
    return unused;
}

int main(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, append_line, NULL);
    sleep(1);
    return 0;
}
