/* A child reads until end of file but has kept the pipe's other end open itself.
 * Expected: deadlock detected
 * Report names: read_to_end
 * Except core: unproven; a core lacks descriptors and other processes
 */
#include "../case.h"

static int input[2];

static void read_to_end(void)
{
    char byte;
    while (read(input[0], &byte, 1) > 0)
        continue;
}

int main(void)
{
    CHECK(pipe(input) == 0);
    pid_t child = start_child(read_to_end);
    close(input[1]);
    return finish_child(child);
}
