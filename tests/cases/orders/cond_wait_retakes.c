/* A condition wait takes its mutex back while a lock taken after that mutex is still held.
 * Expected: potential deadlock detected
 * Report names: queue_lock device_lock wait_for_device submit
 */
#include "../case.h"

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t device_idle = PTHREAD_COND_INITIALIZER;

static void wait_for_device(void)
{
    struct timespec now = seconds_from_now(CLOCK_REALTIME, 0);
    pthread_mutex_lock(&queue_lock);
    pthread_mutex_lock(&device_lock);
    pthread_cond_timedwait(&device_idle, &queue_lock, &now);
    pthread_mutex_unlock(&device_lock);
    pthread_mutex_unlock(&queue_lock);
}

static void submit(void)
{
    nest(&queue_lock, &device_lock);
}

int main(void)
{
    take_turn(wait_for_device);
    take_turn(submit);
}
