/* One of three solver threads returns early on bad input, so the other two wait for ever at a
 * barrier that counts three while main waits to join them.
 * Expected: deadlock detected
 * Report names: sweep_barrier relax_strip
 * Report matches: \b2 of 3\b
 */
#include <pthread.h>

enum { STRIPS = 3, SWEEPS = 5 };
struct strip {
    double heat;
    int bad_sweep;
};

static pthread_barrier_t sweep_barrier;
static struct strip strips[STRIPS] = {{8.0, -1}, {4.0, 2}, {2.0, -1}};

static void *relax_strip(void *arg)
{
    struct strip *strip = arg;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        if (sweep == strip->bad_sweep)
            return strip;
        strip->heat *= 0.5;
        pthread_barrier_wait(&sweep_barrier);
    }
    return NULL;
}

int main(void)
{
    pthread_t solvers[STRIPS];
    pthread_barrier_init(&sweep_barrier, NULL, STRIPS);
    for (int i = 0; i < STRIPS; i++)
        pthread_create(&solvers[i], NULL, relax_strip, &strips[i]);
    for (int i = 0; i < STRIPS; i++)
        pthread_join(solvers[i], NULL);
    return pthread_barrier_destroy(&sweep_barrier);
}
