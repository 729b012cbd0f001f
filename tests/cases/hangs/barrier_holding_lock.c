/* One party waits at the barrier holding a mutex that the other needs first, and nobody else
 * moves.
 * Expected: deadlock detected
 * Report names: grid_lock frame_done draw shade
 * Report matches: \b1 of 2\b
 */
#include "../case.h"

static pthread_mutex_t grid_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t frame_done;

static void draw(void)
{
    pthread_mutex_lock(&grid_lock);
    meet(2);
    pthread_barrier_wait(&frame_done);
}

static void shade(void)
{
    meet(2);
    touch(&grid_lock);
    pthread_barrier_wait(&frame_done);
}

int main(void)
{
    pthread_barrier_init(&frame_done, NULL, 2);
    run_both(draw, shade);
}
