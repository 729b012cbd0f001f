/* A launcher opens a FIFO for reading before it starts the writer, so the open never returns.
 * Expected: timeout
 * Report names: attach_log FIFO guest_log
 * Options: --timeout 1
 * Except core: unproven without FIFO guest_log; a core does not say what a path leads to
 */
#include "../case.h"

#include <sys/stat.h>

static void write_log(void)
{
    CHECK(write(open("guest_log", O_WRONLY), "!", 1) == 1);
}

static void attach_log(void)
{
    char byte;
    int log = open("guest_log", O_RDONLY);
    start_child(write_log);
    CHECK(read(log, &byte, 1) == 1);
}

int main(void)
{
    mkfifo("guest_log", 0600);
    attach_log();
}
