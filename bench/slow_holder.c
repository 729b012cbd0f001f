/* For the given milliseconds, main holds index_lock for 180 ms of every 200 while six workers need
 * it briefly. Prints the milliseconds that they waited, by their own clocks. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 6 };

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t waited_us;

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *look_up(void *unused)
{
    for (;;) {
        const int64_t asked = now_us();
        pthread_mutex_lock(&index_lock);
        waited_us += now_us() - asked;
        pthread_mutex_unlock(&index_lock);
        usleep(1000);
    }
    return unused;
}

int main(int argc, char **argv)
{
    const int64_t end = now_us() + (argc > 1 ? strtol(argv[1], NULL, 10) : 0) * 1000;
    pthread_t thread;
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&thread, NULL, look_up, NULL);
    while (now_us() < end) {
        pthread_mutex_lock(&index_lock);
        usleep(180000);
        pthread_mutex_unlock(&index_lock);
        usleep(20000);
    }
    printf("%lld\n", (long long)(waited_us / 1000));
    return 0;
}
