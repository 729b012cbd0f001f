/* The publisher fills a pipe while holding topic_lock and blocks in write; the pipe's only reader
 * has stopped reading because it waits for topic_lock.
 * Expected: deadlock detected
 * Report names: topic_lock publish_backlog count_delivery
 * Except core: unproven; a core lacks descriptors
 */
#include <pthread.h>
#include <unistd.h>

enum { EVENT_BYTES = 512, BACKLOG = 8192 }; /* 4 MiB, more than a pipe holds */
static pthread_mutex_t topic_lock = PTHREAD_MUTEX_INITIALIZER;
static int event_pipe[2];
static int delivered;

static void count_delivery(void)
{
    pthread_mutex_lock(&topic_lock);
    delivered++;
    pthread_mutex_unlock(&topic_lock);
}

static void *dispatch_events(void *arg)
{
    char event[EVENT_BYTES];
    while (read(event_pipe[0], event, sizeof event) > 0)
        count_delivery();
    return arg;
}

static void publish_backlog(void)
{
    static const char event[EVENT_BYTES] = "update";
    pthread_mutex_lock(&topic_lock);
    for (int i = 0; i < BACKLOG; i++)
        if (write(event_pipe[1], event, sizeof event) < 0)
            break;
    pthread_mutex_unlock(&topic_lock);
}

int main(void)
{
    pthread_t dispatcher;
    if (pipe(event_pipe) != 0)
        return 2;
    pthread_create(&dispatcher, NULL, dispatch_events, NULL);
    publish_backlog();
    close(event_pipe[1]);
    pthread_join(dispatcher, NULL);
    return delivered != BACKLOG;
}
