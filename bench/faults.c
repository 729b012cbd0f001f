/* Programs with a known number of bugs. The command line is shapes.c's. */
#define _GNU_SOURCE
#include "shape.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAIRS = 200, CALL_DEPTH = 12, HEAD_START_US = 10000, SETTLE_US = 100000, SHARES = 10 };

typedef void *Work(void *number);

static long size;

static pthread_t start(Work *work, long number)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, (void *)number) != 0)
        abort();
    return thread;
}

static void run_threads(long count, Work *work)
{
    pthread_t *threads = calloc(count + 1, sizeof *threads);
    if (!threads)
        abort();
    for (long i = 0; i < count; i++)
        threads[i] = start(work, i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static pthread_mutex_t pairs[PAIRS][2];
static sem_t first_is_done;

/* Cycles from the same call sites are one finding, so each pair of locks has its own function. */
#define TAKER(n)                                                                                   \
    static void take_pair_##n(long side)                                                           \
    {                                                                                              \
        pthread_mutex_lock(&pairs[(n) % PAIRS][side]);                                             \
        pthread_mutex_lock(&pairs[(n) % PAIRS][!side]);                                            \
        pthread_mutex_unlock(&pairs[(n) % PAIRS][!side]);                                          \
        pthread_mutex_unlock(&pairs[(n) % PAIRS][side]);                                           \
    }
#define TAKER_NAME(n) take_pair_##n,
#define FIVE(each, n, a, b, c, d, e) each(n##a) each(n##b) each(n##c) each(n##d) each(n##e)
#define TEN(each, n) FIVE(each, n, 0, 1, 2, 3, 4) FIVE(each, n, 5, 6, 7, 8, 9)
#define FIFTY(each, n, a, b, c, d, e)                                                              \
    TEN(each, n##a) TEN(each, n##b) TEN(each, n##c) TEN(each, n##d) TEN(each, n##e)
#define HUNDRED(each, n) FIFTY(each, n, 0, 1, 2, 3, 4) FIFTY(each, n, 5, 6, 7, 8, 9)
#define EVERY_PAIR(each) HUNDRED(each, 2) HUNDRED(each, 3)

EVERY_PAIR(TAKER)
static void (*const takers[PAIRS])(long side) = {EVERY_PAIR(TAKER_NAME)};

/* The empty statement keeps the call from becoming a jump. */
__attribute__((noinline)) static void take_pairs(long side, int depth)
{
    if (depth > 0)
        take_pairs(side, depth - 1);
    for (long i = 0; depth == 0 && i < size && i < PAIRS; i++)
        takers[i](side);
    __asm__ volatile("");
}

static void *take_in_turn(void *side)
{
    if (side)
        sem_wait(&first_is_done);
    take_pairs((long)side, CALL_DEPTH);
    sem_post(&first_is_done);
    return NULL;
}

/* Up to 200 pairs of locks are taken in both orders, but a semaphore keeps the sides apart. */
static long inversions(long count)
{
    size = count;
    sem_init(&first_is_done, 0, 0);
    run_threads(2, take_in_turn);
    return count;
}

static void *take_soon(void *side)
{
    if (side)
        usleep(HEAD_START_US);
    take_pairs((long)side, CALL_DEPTH);
    return NULL;
}

/* The same, with only a head start between the sides, so each cycle can be made to close. */
static long near_misses(long count)
{
    size = count;
    run_threads(2, take_soon);
    return count;
}

static pthread_mutex_t *forks;
static pthread_barrier_t all_hold_one;

static void *dine(void *seat)
{
    pthread_mutex_lock(&forks[(long)seat]);
    pthread_barrier_wait(&all_hold_one);
    pthread_mutex_lock(&forks[((long)seat + 1) % size]);
    return NULL;
}

/* That many threads deadlock in one cycle. Prints "ready" once they have, and never ends. */
static long ring(long threads)
{
    size = threads;
    if (!(forks = calloc(threads, sizeof(pthread_mutex_t))))
        abort();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_barrier_init(&all_hold_one, NULL, threads + 1);
    for (long seat = 0; seat < threads; seat++)
        start(dine, seat);
    pthread_barrier_wait(&all_hold_one);
    usleep(SETTLE_US);
    puts("ready");
    fflush(stdout);
    for (;;)
        sleep(1);
}

static volatile long total;
static pthread_mutex_t total_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_counted;

__attribute__((always_inline)) static inline void count_up(long times)
{
    for (long i = 0; i < times; i++) {
        pthread_mutex_lock(&total_lock);
        total++;
        pthread_mutex_unlock(&total_lock);
    }
}

/* The one race of each shape below. ThreadSanitizer can miss accesses at the same instant. */
static void *finish_with_race(void *number)
{
    pthread_barrier_wait(&all_counted);
    if ((long)number == 1)
        usleep(HEAD_START_US / 10);
    if ((long)number < 2)
        total = 0;
    return NULL;
}

static long run_racers(long threads, long amount, Work *work)
{
    size = amount;
    pthread_barrier_init(&all_counted, NULL, threads);
    run_threads(threads, work);
    return total;
}

static void *count_shared(void *number)
{
    count_up(size);
    return finish_with_race(number);
}

/* Two threads add to `total` under a lock, that many times in all. */
static long hot_variable(long rounds)
{
    return run_racers(2, rounds / 2, count_shared);
}

static void *count_after_much_code(void *number)
{
    __asm__ volatile(".rept 10000\n nopl 1(%rax)\n .endr");
    count_up(size);
    return finish_with_race(number);
}

/* The same, 10,000 instructions into a function, as in an interpreter's main loop. */
static long long_function(long rounds)
{
    return run_racers(2, rounds / 2, count_after_much_code);
}

/* That many threads add to it ten times each. */
static long many_sharers(long threads)
{
    return run_racers(threads, SHARES, count_shared);
}

static void *lock_privately(void *number)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    for (long i = 0; i < size; i++) {
        pthread_mutex_lock(&own);
        pthread_mutex_unlock(&own);
    }
    return finish_with_race(number);
}

/* Two threads lock that many times in all, and touch `total` only at the end. */
static long cold_variable(long rounds)
{
    return run_racers(2, rounds / 2, lock_privately);
}

static sem_t has_written;

static void *write_unlocked(void *unused)
{
    total = 0;
    sem_post(&has_written);
    return unused;
}

/* That many threads write it with no lock, and are never joined. */
static long many_racers(long threads)
{
    sem_init(&has_written, 0, 0);
    for (long i = 0; i < threads; i++) {
        pthread_detach(start(write_unlocked, i));
        usleep(1); /* or all would be alive at once, which Helgrind does not allow */
    }
    for (long i = 0; i < threads; i++)
        sem_wait(&has_written);
    return threads;
}

int main(int argc, char **argv)
{
    static const Shape shapes[] = {
        {"inversions", inversions},
        {"near-misses", near_misses},
        {"ring", ring},
        {"hot-variable", hot_variable},
        {"long-function", long_function},
        {"many-sharers", many_sharers},
        {"many-racers", many_racers},
        {"cold-variable", cold_variable},
        {NULL, NULL},
    };
    return run_shape(shapes, argc, argv);
}
