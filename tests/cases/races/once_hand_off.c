/* A once routine writes, and every caller reads afterwards.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_once_t total_once = PTHREAD_ONCE_INIT;

static void compute(void)
{
    total = 7;
}

static void use_total(void)
{
    pthread_once(&total_once, compute);
    CHECK(total == 7);
}

int main(void)
{
    take_turn(use_total);
    take_turn(use_total);
}
