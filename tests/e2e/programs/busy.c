/* A healthy service with contended and nested locks, a condvar queue, short threads and an epoll
 * loop. It works until its input ends, then checks its sums.
 */
#include "../../cases/case.h"

#include <sys/epoll.h>

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static long counted, expected, produced, consumed;
static int stopping;

static void count_once(void)
{
    pthread_rwlock_rdlock(&table_lock);
    pthread_mutex_lock(&outer);
    pthread_mutex_lock(&inner);
    counted++;
    pthread_mutex_unlock(&inner);
    pthread_mutex_unlock(&outer);
    pthread_rwlock_unlock(&table_lock);
    __atomic_add_fetch(&expected, 1, __ATOMIC_RELAXED);
}

static void contend(void)
{
    while (!peek(&stopping)) {
        for (int i = 0; i < 2000; i++)
            count_once();
        finish(start(count_once));
        usleep(100);
    }
}

static void pass_items(long *mine, long lead)
{
    pthread_mutex_lock(&queue_lock);
    while (!peek(&stopping)) {
        if (produced - consumed == lead) {
            ++*mine;
            pthread_cond_broadcast(&queue_changed);
        } else {
            pthread_cond_wait(&queue_changed, &queue_lock);
        }
    }
    pthread_cond_broadcast(&queue_changed);
    pthread_mutex_unlock(&queue_lock);
}

static void produce(void)
{
    pass_items(&produced, 0);
}

static void consume(void)
{
    pass_items(&consumed, 1);
}

static void await_end_of_input(void)
{
    int poller = epoll_create1(0), ready;
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    while ((ready = epoll_wait(poller, &event, 1, 5)) == 0)
        count_once();
    CHECK(ready == 1);
}

int main(void)
{
    pthread_t threads[] = {start(contend), start(contend), start(produce), start(consume)};
    say("ready");
    await_end_of_input();
    bump(&stopping);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        finish(threads[i]);
    CHECK(counted == expected && produced - consumed <= 1);
    say("right");
}
