/* Locked instructions on a plain variable, and any access to an atomic one, are no race.
 * Expected: no deadlock detected
 * Options: --race total --race level
 */
#include "../case.h"

#include <stdatomic.h>

static int total;
static _Atomic int level;

static void count(void)
{
    __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
    atomic_store_explicit(&level, 1, memory_order_relaxed);
    CHECK(level == 1);
}

int main(void)
{
    run_both(count, count);
}
