/* The only thread reads a named FIFO, which a process outside the tree could write to.
 * Expected: timeout
 * Report names: read_fifo
 * Options: --timeout 1
 */
#include "../case.h"

#include <sys/stat.h>

static void read_fifo(void)
{
    char byte;
    CHECK(read(open("fifo", O_RDWR), &byte, 1) == 1);
}

int main(void)
{
    mkfifo("fifo", 0600);
    read_fifo();
}
