/* One of two parties waits at the barrier holding a mutex that the other needs on its way there.
 * A third thread keeps ticking and could in principle arrive, so this is explained, not proven.
 * Expected: timeout
 * Options: --timeout 1
 * Report names: tile_lock step_barrier exchange_halo finish_tile
 * Moving threads: 1
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t tile_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t step_barrier;
static atomic_int step_held;

static void *tick(void *unused)
{
    for (;;)
        usleep(10000);
    return unused;
}

static void *finish_tile(void *unused)
{
    for (int step = 1; step <= 3; step++) {
        while (step == 3 && !atomic_load(&step_held))
            usleep(1000);
        pthread_mutex_lock(&tile_lock);
        pthread_mutex_unlock(&tile_lock);
        pthread_barrier_wait(&step_barrier);
    }
    return unused;
}

static void exchange_halo(void)
{
    pthread_mutex_lock(&tile_lock);
    atomic_store(&step_held, 1);
    pthread_barrier_wait(&step_barrier);
    pthread_mutex_unlock(&tile_lock);
}

int main(void)
{
    pthread_t ticker, worker;
    pthread_barrier_init(&step_barrier, NULL, 2);
    pthread_create(&ticker, NULL, tick, NULL);
    pthread_create(&worker, NULL, finish_tile, NULL);
    pthread_barrier_wait(&step_barrier);
    pthread_barrier_wait(&step_barrier);
    exchange_halo();
    return pthread_join(worker, NULL);
}
