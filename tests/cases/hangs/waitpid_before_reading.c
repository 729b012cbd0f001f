/* The parent waits for its child before reading the output, which is more than a pipe holds.
 * Expected: deadlock detected
 * Report names: write_output collect_output
 * Except core: unproven; a core lacks descriptors and other processes
 */
#include "../case.h"

static int output[2];

static void write_output(void)
{
    static const char block[4096];
    close(output[0]);
    for (int i = 0; i < 1024; i++)
        CHECK(write(output[1], block, sizeof block) > 0);
}

static void collect_output(void)
{
    pid_t child = start_child(write_output);
    close(output[1]);
    finish_child(child);
}

int main(void)
{
    CHECK(pipe(output) == 0);
    collect_output();
}
