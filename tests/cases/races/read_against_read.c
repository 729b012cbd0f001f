/* Two threads only read.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total = 7;

static void read_total(void)
{
    CHECK(total == 7);
}

int main(void)
{
    run_both(read_total, read_total);
}
