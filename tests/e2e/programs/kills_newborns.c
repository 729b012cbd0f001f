/* Kills its children at every stage of their start-up. */
#include "../../cases/case.h"

static void become_sleep(void)
{
    execlp("sleep", "sleep", "10", NULL);
}

int main(void)
{
    for (unsigned round = 0; round < 400; round++) {
        const pid_t child = start_child(become_sleep);
        usleep(round * 5);
        kill(child, SIGKILL);
        finish_child(child);
    }
}
