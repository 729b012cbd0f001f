/* Two named pools wait for work in the same code while main sleeps. No line is to blame.
 * Expected: timeout
 * Options: --timeout 1
 * Report matches: (?s)looks idle.*"disk-\*" and "net-\*".*dlwatch: timeout in \S+ \(pid \d+\)$
 * Report omits: semaphore
 */
#include "../case.h"

static sem_t jobs;

static void work(void)
{
    sem_wait(&jobs);
}

int main(void)
{
    static const char *const names[] = {"disk-1", "disk-2", "net-1", "net-2"};
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < 4; i++)
        pthread_setname_np(start(work), names[i]);
    for (;;)
        sleep(100);
}
