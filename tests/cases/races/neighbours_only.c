/* Each thread writes its own element, and only one of those is watched.
 * Expected: no deadlock detected
 * Options: --race slots[3]
 */
#include "../case.h"

static volatile char slots[8];

static void fill_third(void)
{
    slots[3] = 1;
}

static void fill_neighbours(void)
{
    slots[2] = 1;
    slots[4] = 1;
}

int main(void)
{
    run_both(fill_third, fill_neighbours);
}
