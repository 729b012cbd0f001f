/* A byte is read through a pointer that the load overwrites. The other thread writes its neighbour
 * or, with the argument "whole", all eight bytes. */
#include "../../cases/races/lost_address.h"

int load_byte(const char *byte);
FUNCTION(load_byte, "movzbl (%rdi), %edi; mov %edi, %eax");

static void read_first(void)
{
    load_byte(&flags[0]);
}

static void write_second(void)
{
    flags[1] = 1;
}

static void write_whole(void)
{
    memset(flags, 1, sizeof flags);
}

int main(int argc, char **argv)
{
    (void)argc;
    run_both(read_first, variant_is(argv, "whole") ? write_whole : write_second);
}
