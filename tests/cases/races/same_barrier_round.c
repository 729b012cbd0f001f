/* Both threads write between the same two rounds of a barrier.
 * Expected: data race detected
 * Report names: total add_share all_added
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_barrier_t all_added;
static int seats, written;

static void add_share(void)
{
    pthread_barrier_wait(&all_added);
    meet(2); /* ThreadSanitizer confuses rounds if one party laps the other */
    await_count(&written, bump(&seats) - 1);
    total = 1;
    bump(&written);
    pthread_barrier_wait(&all_added);
}

int main(void)
{
    pthread_barrier_init(&all_added, NULL, 2);
    run_both(add_share, add_share);
}
