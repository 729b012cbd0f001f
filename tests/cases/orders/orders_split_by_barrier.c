/* Two threads nest the same locks in opposite orders, but in alternate phases that a barrier
 * keeps apart, so the two orders are never in progress together.
 * Expected: no deadlock detected
 * Reported from: all
 * Report names: --cycles=all
 * May remark: a lock-order cycle was ruled out only by
 */
#include <pthread.h>

enum { FRAMES = 10 };
static pthread_mutex_t world_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t camera_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t phase_barrier;
static int world_tick, camera_tick;

static void *simulate_frames(void *arg)
{
    for (int frame = 0; frame < FRAMES; frame++) {
        pthread_mutex_lock(&world_lock);
        pthread_mutex_lock(&camera_lock);
        world_tick = camera_tick + 1;
        pthread_mutex_unlock(&camera_lock);
        pthread_mutex_unlock(&world_lock);
        pthread_barrier_wait(&phase_barrier); /* drawing starts */
        pthread_barrier_wait(&phase_barrier); /* drawing ends */
    }
    return arg;
}

static void draw_frames(void)
{
    for (int frame = 0; frame < FRAMES; frame++) {
        pthread_barrier_wait(&phase_barrier);
        pthread_mutex_lock(&camera_lock);
        pthread_mutex_lock(&world_lock);
        camera_tick = world_tick;
        pthread_mutex_unlock(&world_lock);
        pthread_mutex_unlock(&camera_lock);
        pthread_barrier_wait(&phase_barrier);
    }
}

int main(void)
{
    pthread_t simulator;
    pthread_barrier_init(&phase_barrier, NULL, 2);
    pthread_create(&simulator, NULL, simulate_frames, NULL);
    draw_frames();
    pthread_join(simulator, NULL);
    return camera_tick != FRAMES;
}
