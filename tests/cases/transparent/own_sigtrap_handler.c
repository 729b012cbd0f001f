/* Handles its own int3 and raise(SIGTRAP), taking new nested locks inside the handler, where
 * SIGTRAP is blocked. A tracer may swallow these traps, leak its own, or get the handler reset.
 * Expected: no deadlock detected
 * Exit: 0
 * Except trap: skipped; an int3 unblocks SIGTRAP and resets its action
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#define CHECK(ok) ((ok) ? (void)0 : errx(1, "line %d: %s", __LINE__, #ok))
enum { WORKERS = 3, ROUNDS = 200 };

#ifdef __aarch64__
#define BREAKPOINT "brk #0"
#define BREAKPOINT_CODE TRAP_BRKPT
#else
#define BREAKPOINT "int3"
#define BREAKPOINT_CODE SI_KERNEL
#endif

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t fresh_locks[2 * WORKERS * ROUNDS];
static _Thread_local volatile sig_atomic_t breakpoints, raises, strays;
static int handled;

/* Both traps are synchronous and never interrupt a lock call. */
static void on_trap(int signo, siginfo_t *info, void *context)
{
    (void)signo;
    (void)context;
#ifdef __aarch64__
    if (info->si_code == BREAKPOINT_CODE)
        ((ucontext_t *)context)->uc_mcontext.pc += 4;
#endif
    if (info->si_code == BREAKPOINT_CODE)
        breakpoints++;
    else if (info->si_code == SI_TKILL)
        raises++;
    else
        strays++;
    pthread_mutex_lock(&outer);
    pthread_mutex_t *fresh = &fresh_locks[handled++ % (2 * WORKERS * ROUNDS)];
    pthread_mutex_lock(fresh);
    pthread_mutex_unlock(fresh);
    pthread_mutex_unlock(&outer);
}

static void *trap_repeatedly(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    for (int round = 1; round <= ROUNDS; round++) {
        pthread_mutex_lock(&own);
        __asm__ volatile(BREAKPOINT ::: "memory");
        pthread_mutex_unlock(&own);
        CHECK(raise(SIGTRAP) == 0);
        CHECK(breakpoints == round && raises == round && strays == 0);
    }
    pthread_mutex_destroy(&own);
    return unused;
}

int main(void)
{
    pthread_t workers[WORKERS];
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    for (int i = 0; i < 2 * WORKERS * ROUNDS; i++)
        pthread_mutex_init(&fresh_locks[i], NULL);
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_create(&workers[w], NULL, trap_repeatedly, NULL) == 0);
    for (int w = 0; w < WORKERS; w++)
        CHECK(pthread_join(workers[w], NULL) == 0);
    CHECK(sigaction(SIGTRAP, NULL, &action) == 0 && action.sa_sigaction == on_trap);
    CHECK(handled == 2 * WORKERS * ROUNDS);
    printf("handled %d traps\n", handled);
    return 0;
}
