/* A locked addition races with a plain store, and with a copy too wide to be an atomic load.
 * Expected: data race detected
 * Options: --race counts[0]
 * Variants: store wide_copy
 * Report names: add_one
 */
#include "../case.h"

typedef int Vector __attribute__((vector_size(16), may_alias));

static int counts[4] __attribute__((aligned(16)));
static volatile Vector snapshot;

static void add_one(void)
{
    bump(&counts[0]);
}

static void reset(void)
{
    counts[0] = 0;
}

static void copy_all(void)
{
    snapshot = *(volatile Vector *)counts;
}

int main(int argc, char **argv)
{
    (void)argc;
    take_turn(add_one);
    take_turn(variant_is(argv, "store") ? reset : copy_all);
}
