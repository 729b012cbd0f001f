/* One thread prints under a mutex; the other wants that mutex while it has the stream locked.
 * Expected: deadlock detected
 * Report names: totals_lock print_totals print_table
 */
#include "../case.h"

static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;

static void print_totals(void)
{
    pthread_mutex_lock(&totals_lock);
    meet(2);
    puts("totals");
}

static void print_table(void)
{
    flockfile(stdout);
    meet(2);
    pthread_mutex_lock(&totals_lock);
}

int main(void)
{
    run_both(print_totals, print_table);
}
