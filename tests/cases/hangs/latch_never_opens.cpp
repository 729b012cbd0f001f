/* A std::latch counts three, and only two threads arrive.
 * Expected: deadlock detected
 * Report names: warm_up
 * Build: -std=c++20
 * Except core: explained; if the count fell after one thread slept, a wake-up may be on its way
 */
#include "../case.h"

#include <latch>

static std::latch all_warm(3);

static void warm_up()
{
    all_warm.arrive_and_wait();
}

int main()
{
    run_both(warm_up, warm_up);
}
