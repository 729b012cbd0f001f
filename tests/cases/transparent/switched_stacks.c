/* Locks are taken on a coroutine's stack and on a signal stack, and held across the switches.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <ucontext.h>

enum { ROUNDS = 1000, STACK_BYTES = 32768 };

static pthread_mutex_t outer, middle, locks[ROUNDS];
static ucontext_t scheduler, coroutine;
static volatile sig_atomic_t handled;

static void on_signal(int number)
{
    (void)number;
    touch(&locks[handled++]);
}

static void resume_forever(void)
{
    for (;;) {
        pthread_mutex_lock(&middle);
        swapcontext(&coroutine, &scheduler);
    }
}

int main(void)
{
    static char coroutine_stack[STACK_BYTES], signal_stack[STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = STACK_BYTES};
    makecontext(&coroutine, resume_forever, 0);
    while (handled < ROUNDS) {
        pthread_mutex_lock(&outer);
        swapcontext(&scheduler, &coroutine);
        raise(SIGUSR1);
        pthread_mutex_unlock(&middle);
        pthread_mutex_unlock(&outer);
    }
    printf("%d\n", handled);
}
