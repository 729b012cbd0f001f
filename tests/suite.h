/* Scaffolding for test_01.c to test_30.c. Only start() and join_all() order threads in a way that
 * dlwatch can see, so each verdict rests on the test's own locks. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_THREADS = 16, MILLISECOND = 1000 };

#define UNLOCKED PTHREAD_MUTEX_INITIALIZER

/* `id` counts from 0 within one call of start(). */
typedef void Work(int id);

typedef struct {
    pthread_t thread;
    Work *work;
    int id;
} Worker;

static Worker workers[MOST_THREADS];
static int worker_count;

static inline void *run_worker(void *argument)
{
    const Worker *worker = argument;
    worker->work(worker->id);
    return NULL;
}

static inline void start(int count, Work *work)
{
    for (int id = 0; id < count; id++) {
        if (worker_count == MOST_THREADS)
            abort();
        Worker *worker = &workers[worker_count++];
        *worker = (Worker){.work = work, .id = id};
        if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0)
            abort();
    }
}

static inline void join_all(void)
{
    for (int i = 0; i < worker_count; i++)
        pthread_join(workers[i].thread, NULL);
}

/* An exit status: 0 if the locks protected the count. */
static inline int check_total(long total, long expected)
{
    if (total != expected)
        fprintf(stderr, "counted %ld, expected %ld\n", total, expected);
    return total != expected;
}

static atomic_int arrivals;

static inline void await_arrivals(int parties)
{
    while (arrivals < parties)
        usleep(MILLISECOND / 5);
}

/* Returns once `parties` threads have called it, which makes the bad schedule certain. */
static inline void meet(int parties)
{
    arrivals++;
    await_arrivals(parties);
}

/* Takes `second` only after all `parties` hold their `first`. */
static inline void hold_then_take(pthread_mutex_t *first, pthread_mutex_t *second, int parties)
{
    pthread_mutex_lock(first);
    meet(parties);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

static inline void count_under(pthread_mutex_t *lock, long *counter)
{
    pthread_mutex_lock(lock);
    ++*counter;
    pthread_mutex_unlock(lock);
}

static inline void count_under_both(pthread_mutex_t *outer, pthread_mutex_t *inner, long *counter)
{
    pthread_mutex_lock(outer);
    count_under(inner, counter);
    pthread_mutex_unlock(outer);
}

static inline void count_under_all(pthread_mutex_t *const *locks, int count, long *counter)
{
    for (int i = 0; i < count; i++)
        pthread_mutex_lock(locks[i]);
    ++*counter;
    for (int i = count - 1; i >= 0; i--)
        pthread_mutex_unlock(locks[i]);
}
