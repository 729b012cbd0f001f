/* Prints its descriptors, environment, signal state and limits after enough locking to turn hot.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <sys/personality.h>
#include <sys/resource.h>

static pthread_mutex_t outer, inner;

static void print_signals(void)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("signal %d: blocked %d, ignored %d\n", number, sigismember(&mask, number),
               action.sa_handler == SIG_IGN);
    }
}

int main(void)
{
    for (int i = 0; i < 5000; i++)
        nest(&outer, &inner);
    for (int descriptor = 0; descriptor < 2048; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("descriptor %d\n", descriptor);
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        printf("limit %d: %lu\n", resource, limit.rlim_cur);
    }
    print_signals();
    printf("personality %x\n", personality(0xffffffff));
    printf("no new privileges %d\n", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
}
