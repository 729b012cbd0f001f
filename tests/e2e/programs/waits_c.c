/* A thread in each wait of GLib and OpenMP. See test_waits.py for the comments. */
#define _GNU_SOURCE
#include <glib.h>
#include <omp.h>
#include <pthread.h>

static GMutex ledger, inbox;
static GRWLock routes;
static GCond changed;
static omp_lock_t tally;
static volatile int done;

static void *locker(void *unused)
{
    g_mutex_lock(&ledger); // locker: mutex, GMutex, ledger
    return unused;
}

static void *writer(void *unused)
{
    g_rw_lock_writer_lock(&routes); // writer: rwlock, GRWLock, routes
    return unused;
}

static void *sleeper(void *unused)
{
    g_mutex_lock(&inbox);
    while (!done)
        g_cond_wait(&changed, &inbox); // sleeper: condvar, GCond, changed
    return unused;
}

static void *counter(void *unused)
{
    omp_set_lock(&tally); // counter: mutex, omp_lock_t, tally
    return unused;
}

static void *entrant(void *unused)
{
#pragma omp critical // entrant: mutex, OpenMP critical section
    done = 1;
    return unused;
}

static void *team(void *unused)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1) {
            pthread_setname_np(pthread_self(), "straggler");
            g_mutex_lock(&ledger); // straggler: mutex, GMutex, ledger
        } else {
            pthread_setname_np(pthread_self(), "team");
        }
#pragma omp barrier // team: barrier, OpenMP barrier
        done = 1;
    }
    return unused;
}

int main(void)
{
    static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    omp_init_lock(&tally);
    omp_set_lock(&tally);
    g_mutex_lock(&ledger);
    g_rw_lock_writer_lock(&routes);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1)
        pthread_setname_np(pthread_self(), "rested"); // rested: event, OpenMP thread pool, nowhere
#pragma omp critical
    {
        g_thread_new("locker", locker, NULL);
        g_thread_new("writer", writer, NULL);
        g_thread_new("sleeper", sleeper, NULL);
        g_thread_new("counter", counter, NULL);
        g_thread_new("entrant", entrant, NULL);
        g_thread_new("team", team, NULL);
        pthread_mutex_lock(&own);
        pthread_mutex_lock(&own);
    }
}
