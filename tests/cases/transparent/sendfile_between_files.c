/* One sendfile copies 100 MiB between two files, while ignored signals keep coming.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 */
#include "../case.h"

#include <sys/sendfile.h>

enum { BYTES = 100 << 20 };

static void disturb(void)
{
    while (kill(getppid(), SIGCHLD) == 0)
        usleep(2000);
}

int main(void)
{
    const int from = memfd_create("from", 0), to = memfd_create("to", 0);
    CHECK(ftruncate(from, BYTES) == 0);
    const pid_t child = start_child(disturb);
    const ssize_t copied = sendfile(to, from, NULL, BYTES);
    kill(child, SIGKILL);
    finish_child(child);
    CHECK(copied == BYTES);
}
