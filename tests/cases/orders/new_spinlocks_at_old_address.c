/* Two unrelated inversions. The second pair of spinlocks is set up where the first pair was.
 * Expected: potential deadlock detected
 * Report names: import_forward import_backward export_forward export_backward
 * Findings: 2
 */
#include "../spin_pair.h"

static void import_forward(void)
{
    nest_spinlocks(0, 1);
}

static void import_backward(void)
{
    nest_spinlocks(1, 0);
}

static void export_forward(void)
{
    nest_spinlocks(0, 1);
}

static void export_backward(void)
{
    nest_spinlocks(1, 0);
}

int main(void)
{
    init_spinlocks();
    take_turn(import_forward);
    take_turn(import_backward);
    destroy_spinlocks();

    init_spinlocks();
    take_turn(export_forward);
    take_turn(export_backward);
}
