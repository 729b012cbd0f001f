/* A service that notes what it feels of a tracer: main locks without rest while IDLE threads wait.
 * Usage: heartbeat IDLE FILE    FILE holds a Gauges, which heartbeat.py shares. Prints "ready".
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS_A_BEAT = 1000 };

typedef struct {
    int64_t rounds;
    int64_t longest_beat_ns; /* since the driver last cleared it */
    int64_t patched_at_ns;   /* 0 while pthread_mutex_lock starts as it did */
    int64_t invert;          /* the driver sets it to ask for a lock-order cycle */
} Gauges;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;

static void *await_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    for (;;)
        pthread_cond_wait(&work_ready, &queue_lock);
    return unused;
}

static void nest(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void beat_forever(volatile Gauges *gauges)
{
    const volatile uint8_t *entry = (const uint8_t *)pthread_mutex_lock;
    const uint8_t original = *entry;
    for (int64_t last = now_ns();;) {
        for (int i = 0; i < ROUNDS_A_BEAT; i++)
            nest(&outer, &inner);
        if (gauges->invert) {
            nest(&inner, &outer);
            gauges->invert = 0;
        }
        const int patched = *entry != original;
        const int64_t now = now_ns();
        if (now - last > gauges->longest_beat_ns)
            gauges->longest_beat_ns = now - last;
        if (!patched || !gauges->patched_at_ns)
            gauges->patched_at_ns = patched ? now : 0;
        gauges->rounds += ROUNDS_A_BEAT;
        last = now;
    }
}

int main(int argc, char **argv)
{
    const int file = argc == 3 ? open(argv[2], O_RDWR) : -1;
    Gauges *gauges = mmap(NULL, sizeof *gauges, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (gauges == MAP_FAILED) {
        fputs("usage: heartbeat IDLE FILE\n", stderr);
        return 2;
    }
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int left = atoi(argv[1]); left > 0; left--)
        if (pthread_create(&thread, NULL, await_work, NULL) != 0)
            abort();
    puts("ready");
    fflush(stdout);
    beat_forever(gauges);
}
