/* A parent waits for a child whose output it never reads. Its SIGTERM handler changes nothing.
 * Expected: deadlock detected
 * Report names: flood await_flood
 * Except core: unproven without await_flood; a core lacks descriptors and other processes
 */
#include "../case.h"

static int ends[2];

static void on_term(int signo)
{
    (void)signo;
}

static void flood(void)
{
    static char output[1 << 20];
    CHECK(write(ends[1], output, sizeof output) > 0);
}

static void await_flood(void)
{
    finish_child(start_child(flood));
}

int main(void)
{
    signal(SIGTERM, on_term);
    CHECK(pipe(ends) == 0);
    await_flood();
}
