/* A holder keeps a lock while three threads want it, until standard input ends. The argument says
 * which lock, and how. stats_lock is never contended. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    long hits;
    pthread_mutex_t guard;
} Cache;

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static Cache *cache;
static const char *how;
static volatile int is_held;

static int is(const char *word)
{
    return strcmp(how, word) == 0;
}

static pthread_mutex_t *wanted(void)
{
    return is("heap") ? &cache->guard : &index_lock;
}

__attribute__((noinline)) static void *flush_index(void *unused)
{
    pthread_setname_np(pthread_self(), "a;\033[2J\nb");
    if (is("reader"))
        pthread_rwlock_rdlock(&table_lock);
    else
        pthread_mutex_lock(wanted());
    is_held = 1;
    while (is("busy"))
        continue;
    for (;;) {
        usleep(20000);
        if (is("turns")) {
            pthread_mutex_unlock(wanted());
            usleep(5000);
            pthread_mutex_lock(wanted());
        }
    }
    return unused;
}

__attribute__((noinline)) static void *look_up(void *unused)
{
    for (;;) {
        if (is("reader"))
            pthread_rwlock_wrlock(&table_lock);
        pthread_mutex_lock(wanted());
        pthread_mutex_unlock(wanted());
        usleep(1000);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    how = argc > 1 ? argv[1] : "";
    cache = calloc(1, sizeof *cache);
    pthread_create(&thread, NULL, flush_index, NULL);
    while (!is_held)
        usleep(1000);
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, look_up, NULL);
    pthread_mutex_lock(&stats_lock);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 7;
}
