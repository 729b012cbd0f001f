/* Ignored signals arrive during one long pipe write. Natively they are discarded; a tracee is
 * woken by them, and its write returns short.
 * Expected: no deadlock detected
 * Except trap: skipped; a traced thread wakes for signals that it ignores
 */
#include "../case.h"

enum { BYTES = 1 << 20 };

static int ends[2];
static char sent[BYTES], received[BYTES];

static void write_all(void)
{
    for (int i = 0; i < BYTES; i++)
        sent[i] = (char)(i % 251);
    CHECK(write(ends[1], sent, BYTES) == BYTES);
}

int main(void)
{
    signal(SIGUSR1, SIG_IGN);
    CHECK(pipe(ends) == 0);
    pthread_t writer = start(write_all);
    for (ssize_t total = 0; total < BYTES;) {
        usleep(2000);
        pthread_kill(writer, SIGUSR1);
        pthread_kill(writer, SIGWINCH);
        ssize_t count = read(ends[0], received + total, (size_t)(BYTES - total));
        CHECK(count > 0);
        total += count;
    }
    finish(writer);
    CHECK(memcmp(sent, received, BYTES) == 0);
}
