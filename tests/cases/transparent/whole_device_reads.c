/* Ignored signals keep coming while large reads are under way on devices that never read short.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 * Variants: zero urandom
 */
#include "../case.h"

enum { SIZE = 16 << 20, READS = 8 };

static void pester(void)
{
    for (const pid_t parent = getppid(); kill(parent, SIGWINCH) == 0;)
        usleep(1000);
}

int main(int argc, char **argv)
{
    (void)argc;
    static char buffer[SIZE];
    const int device = open(variant_is(argv, "zero") ? "/dev/zero" : "/dev/urandom", O_RDONLY);
    const pid_t child = start_child(pester);
    for (int round = 0; round < READS; round++)
        CHECK(read(device, buffer, SIZE) == SIZE);
    kill(child, SIGKILL);
    finish_child(child);
}
