/* One of three parties reaches the barrier two seconds late.
 * Expected: stall
 * Report names: all_loaded load_slowly
 * Report matches: \b2 of 3\b
 * Options: --stall 500ms
 */
#include "../case.h"

static pthread_barrier_t all_loaded;

static void load_quickly(void)
{
    pthread_barrier_wait(&all_loaded);
}

static void load_slowly(void)
{
    sleep(2);
    pthread_barrier_wait(&all_loaded);
}

int main(void)
{
    pthread_barrier_init(&all_loaded, NULL, 3);
    start(load_slowly);
    run_both(load_quickly, load_quickly);
}
