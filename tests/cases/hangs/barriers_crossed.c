/* Two threads wait at two barriers in opposite orders.
 * Expected: deadlock detected
 * Report names: loaded saved load_first save_first
 * Report matches: \b1 of 2\b
 */
#include "../case.h"

static pthread_barrier_t loaded, saved;

static void load_first(void)
{
    pthread_barrier_wait(&loaded);
    pthread_barrier_wait(&saved);
}

static void save_first(void)
{
    pthread_barrier_wait(&saved);
    pthread_barrier_wait(&loaded);
}

int main(void)
{
    pthread_barrier_init(&loaded, NULL, 2);
    pthread_barrier_init(&saved, NULL, 2);
    run_both(load_first, save_first);
}
