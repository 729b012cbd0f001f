/* The open of a FIFO waits for a writer that is slow to start.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <sys/stat.h>

static void write_log(void)
{
    usleep(500000);
    CHECK(write(open("guest_log", O_WRONLY), "!", 1) == 1);
}

int main(void)
{
    char byte;
    mkfifo("guest_log", 0600);
    pid_t child = start_child(write_log);
    CHECK(read(open("guest_log", O_RDONLY), &byte, 1) == 1);
    return finish_child(child);
}
