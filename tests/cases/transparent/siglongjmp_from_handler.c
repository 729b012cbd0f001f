/* Leaves handlers by siglongjmp, from a fault under a lock and from a blocked pthread_mutex_lock
 * (the old alarm timeout, which works on glibc). The wrapper never returns, so its state goes
 * stale.
 * Expected: no deadlock detected
 * Exit: 0
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { FAULTS = 100, TIMEOUTS = 3 };

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t phase;
static sigjmp_buf recovery;
static volatile int faults, timeouts;

static void jump_back(int signo)
{
    siglongjmp(recovery, signo);
}

static void *hold_busy(void *unused)
{
    pthread_mutex_lock(&busy);
    pthread_barrier_wait(&phase);
    pthread_barrier_wait(&phase);
    pthread_mutex_unlock(&busy);
    return unused;
}

int main(void)
{
    static char signal_stack[64 * 1024];
    pthread_t holder;
    sigset_t alarm_only;
    struct sigaction action = {.sa_handler = jump_back, .sa_flags = SA_ONSTACK};
    volatile char *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(forbidden != MAP_FAILED);
    CHECK(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL) ==
          0);
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_barrier_init(&phase, NULL, 2);
    pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    CHECK(pthread_create(&holder, NULL, hold_busy, NULL) == 0);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    pthread_barrier_wait(&phase);

    for (; timeouts < TIMEOUTS; timeouts++)
        if (sigsetjmp(recovery, 1) == 0) {
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
            pthread_mutex_lock(&busy);
            errx(1, "acquired a mutex held by another thread");
        }
    for (; faults < FAULTS; faults++) {
        CHECK(pthread_mutex_lock(&outer) == 0);
        if (sigsetjmp(recovery, 1) == 0) {
            *forbidden = 1;
            errx(1, "wrote to a PROT_NONE page");
        }
        CHECK(pthread_mutex_unlock(&outer) == 0);
    }

    pthread_barrier_wait(&phase);
    CHECK(pthread_join(holder, NULL) == 0);
    /* An inversion only if the abandoned attempts above were counted as holding busy. */
    CHECK(pthread_mutex_lock(&outer) == 0 && pthread_mutex_lock(&busy) == 0);
    pthread_mutex_unlock(&busy);
    pthread_mutex_unlock(&outer);
    printf("recovered from %d timeouts and %d faults\n", timeouts, faults);
    return 0;
}
