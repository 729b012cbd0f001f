/* A child replaces the spinlocks that it inherited, and nests the new ones the other way round.
 * Expected: no deadlock detected
 */
#include "../spin_pair.h"

static void start_afresh(void)
{
    destroy_spinlocks();
    init_spinlocks();
    nest_spinlocks(1, 0);
}

int main(void)
{
    init_spinlocks();
    nest_spinlocks(0, 1);
    CHECK(finish_child(start_child(start_afresh)) == 0);
}
