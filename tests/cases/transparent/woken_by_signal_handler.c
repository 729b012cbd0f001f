/* The only thread sleeps on a semaphore with no timeout until an alarm's handler posts it. Every
 * thread is asleep for ever as far as futexes tell, yet this is no deadlock.
 * Expected: no deadlock detected
 * Exit: 0
 */
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static sem_t shutdown_requested;

static void request_shutdown(int signo)
{
    (void)signo;
    sem_post(&shutdown_requested);
}

int main(void)
{
    sem_init(&shutdown_requested, 0, 0);
    signal(SIGALRM, request_shutdown);
    alarm(2);
    while (sem_wait(&shutdown_requested) != 0)
        continue;
    puts("shut down cleanly");
    return 0;
}
