/* Main writes before it creates a writer and after it joins it.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;

static void add_one(void)
{
    total++;
}

int main(void)
{
    for (int i = 0; i < 3; i++) {
        total++;
        finish(start(add_one));
    }
    CHECK(total == 6);
}
