/* A write races with a read even though it stores the value that was there.
 * Expected: data race detected
 * Report names: total read_total write_total
 * Options: --race total
 */
#include "../case.h"

static volatile int total = 7;

static void read_total(void)
{
    CHECK(total == 7);
}

static void write_total(void)
{
    total = 7;
}

int main(void)
{
    take_turn(read_total);
    take_turn(write_total);
}
