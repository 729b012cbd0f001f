/* A healthy service with nothing to do: its workers wait, and main wakes once a second.
 * Usage: idle_pool THREADS    Prints "ready" once they have all started.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;

static void *await_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    for (;;)
        pthread_cond_wait(&work_ready, &queue_lock);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--)
        if (pthread_create(&thread, NULL, await_work, NULL) != 0)
            abort();
    puts("ready");
    fflush(stdout);
    for (;;)
        sleep(1);
}
