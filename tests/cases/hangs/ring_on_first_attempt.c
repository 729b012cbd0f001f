/* Three departments each hold their own lock and ask for the next one's. The cycle closes on the
 * very first attempt, so no nested acquisition ever completes.
 * Expected: deadlock detected
 * Report names: orders_lock stock_lock billing_lock hand_over
 */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t billing_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int desks_busy;

struct handover {
    pthread_mutex_t *from, *to;
};

static void *hand_over(void *arg)
{
    struct handover *step = arg;
    pthread_mutex_lock(step->from);
    atomic_fetch_add(&desks_busy, 1);
    while (atomic_load(&desks_busy) < 3)
        usleep(1000);
    pthread_mutex_lock(step->to);
    pthread_mutex_unlock(step->to);
    pthread_mutex_unlock(step->from);
    return NULL;
}

int main(void)
{
    struct handover steps[3] = {
        {&orders_lock, &stock_lock},
        {&stock_lock, &billing_lock},
        {&billing_lock, &orders_lock},
    };
    pthread_t clerks[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&clerks[i], NULL, hand_over, &steps[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(clerks[i], NULL);
    return 0;
}
