/* One thread writes the element that the other reads, with a load that overwrites its address
 * register.
 * Expected: data race detected
 * Options: --race tallies --race flags
 * Variants: indexed from_frame through_pointer
 * Report names: write_element
 * Except tsan: skipped; the load is in assembly
 */
#include "lost_address.h"

static void write_second(void)
{
    write_element(1);
}

static void read_second(void)
{
    read_element(1);
}

int main(int argc, char **argv)
{
    (void)argc;
    choose_load(argv);
    run_both(write_second, read_second);
}
