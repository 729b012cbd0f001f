/* A member and an element are each written by two threads.
 * Expected: data race detected
 * Report names: stats.count slots[3]
 * Options: --race stats.count --race slots[3]
 * Findings: 2
 */
#include "../case.h"

static volatile struct {
    long bytes;
    int count;
} stats;

static volatile short slots[8];

static void record(void)
{
    stats.count = 1;
    slots[3] = 1;
}

int main(void)
{
    take_turn(record);
    take_turn(record);
}
