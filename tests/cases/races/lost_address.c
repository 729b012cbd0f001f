/* Each thread uses its own element, and reads it with loads that overwrite their address register.
 * Expected: no deadlock detected
 * Options: --race tallies --race flags
 * Variants: indexed from_frame through_pointer
 */
#include "lost_address.h"

static void use_first(void)
{
    write_element(0);
    read_element(0);
}

static void use_second(void)
{
    write_element(1);
    read_element(1);
}

int main(int argc, char **argv)
{
    (void)argc;
    choose_load(argv);
    run_both(use_first, use_second);
}
