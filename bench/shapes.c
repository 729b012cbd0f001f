/* Workloads that strain what lockload.c does not: depth, stacks, waits and sheer numbers. */
#define _GNU_SOURCE
#include "shape.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

enum { PAIR = 2, CROWD = 64, HELD = 40, STACK_DEPTH = 24, PATH_BITS = 8, QUEUE_CAPACITY = 256 };
enum { PEAK_HOLD_US = 10000 };

typedef struct {
    pthread_mutex_t lock;
    long value;
} Cell;

typedef struct {
    pthread_t thread;
    long id, rounds;
    Cell cells[HELD];
} __attribute__((aligned(128))) Worker;

static Worker workers[CROWD];

static void bump(Cell *cell)
{
    pthread_mutex_lock(&cell->lock);
    cell->value++;
    pthread_mutex_unlock(&cell->lock);
}

static void bump_under(Cell *outer, Cell *inner)
{
    pthread_mutex_lock(&outer->lock);
    bump(inner);
    pthread_mutex_unlock(&outer->lock);
}

/* Returns the sum of all that the workers have counted so far. */
static long run_workers(int count, long rounds, void *(*work)(void *worker))
{
    long sum = 0;
    for (int i = 0; i < count; i++) {
        workers[i].id = i;
        workers[i].rounds = rounds;
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        for (int cell = 0; cell < HELD; cell++)
            sum += workers[i].cells[cell].value;
    }
    return sum;
}

static void *hold_all(void *argument)
{
    Worker *self = argument;
    for (long round = 0; round < self->rounds; round++) {
        for (int i = 0; i < HELD; i++)
            pthread_mutex_lock(&self->cells[i].lock);
        self->cells[0].value++;
        for (int i = HELD; i--;)
            pthread_mutex_unlock(&self->cells[i].lock);
    }
    return NULL;
}

/* Forty private locks held at once. */
static long deep(long rounds)
{
    return run_workers(PAIR, rounds, hold_all);
}

/* The empty statements keep the two calls distinct, and keep them from becoming jumps. */
__attribute__((noinline)) static void descend(Worker *self, int depth, unsigned path)
{
    if (depth == 0) {
        bump_under(&self->cells[0], &self->cells[1 + path % (HELD - 1)]);
    } else if (path >> (depth % PATH_BITS) & 1) {
        descend(self, depth - 1, path);
        __asm__ volatile("# left");
    } else {
        descend(self, depth - 1, path);
        __asm__ volatile("# right");
    }
}

static void *take_every_path(void *argument)
{
    Worker *self = argument;
    for (long round = 0; round < self->rounds; round++)
        descend(self, STACK_DEPTH, round % (1 << PATH_BITS));
    return NULL;
}

/* Nested pairs at the bottom of 256 different stacks, each 24 frames deep. */
static long stacks(long rounds)
{
    return run_workers(PAIR, rounds, take_every_path);
}

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static long queue_length;

static void *pass_items(void *argument)
{
    Worker *self = argument;
    const int produces = self->id == 0;
    for (long round = 0; round < self->rounds; round++) {
        pthread_mutex_lock(&queue_lock);
        while (queue_length == (produces ? QUEUE_CAPACITY : 0))
            pthread_cond_wait(&queue_changed, &queue_lock);
        queue_length += produces ? 1 : -1;
        self->cells[0].value++;
        pthread_cond_signal(&queue_changed);
        pthread_mutex_unlock(&queue_lock);
    }
    return NULL;
}

/* A producer and a consumer on a bounded queue. */
static long queue(long rounds)
{
    return run_workers(PAIR, rounds, pass_items);
}

static void *nest_pairs(void *argument)
{
    Worker *self = argument;
    for (long round = 0; round < self->rounds; round++)
        bump_under(&self->cells[0], &self->cells[1]);
    return NULL;
}

/* Sixty-four threads, each nesting its own pair. */
static long crowd(long rounds)
{
    return run_workers(CROWD, rounds, nest_pairs);
}

/* One more lock each round, taken under one parent. All live to the end. */
static long live_locks(long rounds)
{
    static Cell parent;
    Cell *children = calloc(rounds + 1, sizeof *children);
    if (!children)
        abort();
    long sum = 0;
    for (long i = 0; i < rounds; i++) {
        pthread_mutex_init(&children[i].lock, NULL);
        bump_under(&parent, &children[i]);
    }
    for (long i = 0; i < rounds; i++)
        sum += children[i].value;
    usleep(PEAK_HOLD_US); /* long enough for the driver to see the peak */
    free(children);
    return sum;
}

/* Waking an idle core costs far more than a switch, and would hide the cost of the tool. */
static void stay_on_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* One thread each round, which nests a pair and ends. */
static long short_threads(long rounds)
{
    long sum = 0;
    stay_on_one_cpu();
    for (long round = 0; round < rounds; round++)
        sum = run_workers(1, 1, nest_pairs);
    return sum;
}

static pthread_barrier_t round_over;

static void *nest_then_meet(void *argument)
{
    Worker *self = argument;
    for (long round = 0; round < self->rounds; round++) {
        bump_under(&workers[0].cells[0], &self->cells[1]);
        pthread_barrier_wait(&round_over);
    }
    return NULL;
}

/* Two threads nest a pair, then meet at a barrier. */
static long barriers(long rounds)
{
    stay_on_one_cpu();
    pthread_barrier_init(&round_over, NULL, PAIR);
    return run_workers(PAIR, rounds, nest_then_meet);
}

/* No second thread: ltrace kills programs whose threads meet at one breakpoint. */
static long alone(long rounds)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    long sum = 0;
    for (long round = 0; round < rounds; round++) {
        pthread_mutex_lock(&lock);
        sum += round;
        pthread_mutex_unlock(&lock);
    }
    return sum;
}

int main(int argc, char **argv)
{
    static const Shape shapes[] = {
        {"alone", alone},
        {"deep", deep},
        {"stacks", stacks},
        {"queue", queue},
        {"crowd", crowd},
        {"live-locks", live_locks},
        {"short-threads", short_threads},
        {"barriers", barriers},
        {NULL, NULL},
    };
    return run_shape(shapes, argc, argv);
}
