/* What a tracer would stop a program for: signals, threads, forks and execs. */
#define _GNU_SOURCE
#include "shape.h"

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL_STACK = 64 << 10 };

static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_alive;
static volatile long count;

static void count_signal(int number)
{
    (void)number;
    count++;
}

static long signals(long rounds)
{
    if (signal(SIGUSR1, count_signal) == SIG_ERR)
        abort();
    for (long round = 0; round < rounds; round++)
        if (raise(SIGUSR1) != 0)
            abort();
    return count;
}

static void *count_thread(void *unused)
{
    pthread_mutex_lock(&count_lock);
    count++;
    pthread_mutex_unlock(&count_lock);
    return unused;
}

/* One thread at a time, which takes one lock. */
static long threads(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, count_thread, NULL) != 0)
            abort();
        pthread_join(thread, NULL);
    }
    return count;
}

static void *count_then_meet(void *unused)
{
    count_thread(NULL);
    pthread_barrier_wait(&all_alive);
    return unused;
}

/* One more thread each round. None ends until all have started. */
static long live_threads(long rounds)
{
    pthread_t *all = calloc(rounds + 1, sizeof *all);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK);
    pthread_barrier_init(&all_alive, NULL, rounds + 1);
    for (long i = 0; i < rounds; i++)
        if (!all || pthread_create(&all[i], &small, count_then_meet, NULL) != 0)
            abort();
    pthread_barrier_wait(&all_alive);
    for (long i = 0; i < rounds; i++)
        pthread_join(all[i], NULL);
    free(all);
    return count;
}

static void count_child(pid_t child)
{
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        abort();
    count++;
}

/* Each child ends at once. */
static long forks(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        const pid_t child = fork();
        if (child == 0)
            _exit(0);
        count_child(child);
    }
    return count;
}

static long execs(long rounds)
{
    char *const command[] = {(char[]){"/bin/true"}, NULL};
    for (long round = 0; round < rounds; round++) {
        pid_t child;
        count_child(posix_spawn(&child, command[0], NULL, NULL, command, environ) ? -1 : child);
    }
    return count;
}

int main(int argc, char **argv)
{
    static const Shape shapes[] = {
        {"signals", signals}, {"threads", threads}, {"live-threads", live_threads},
        {"forks", forks},     {"execs", execs},     {NULL, NULL},
    };
    return run_shape(shapes, argc, argv);
}
