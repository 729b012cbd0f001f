/* Takes new nested locks with every signal blocked and SIGTRAP ignored, then compares mask,
 * dispositions and pending set. A tracer's int3 makes the kernel unblock SIGTRAP and reset it to
 * SIG_DFL.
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
enum { PAIRS = 50 };

struct signal_state {
    sigset_t mask, pending;
    struct sigaction actions[NSIG];
};

static void capture(struct signal_state *state)
{
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &state->mask) == 0);
    CHECK(sigpending(&state->pending) == 0);
    for (int signo = 1; signo < NSIG; signo++)
        sigaction(signo, NULL, &state->actions[signo]);
}

static void *lock_and_compare(void *arg)
{
    pthread_mutex_t *locks = arg;
    struct signal_state before = {0}, after = {0};
    CHECK(raise(SIGUSR1) == 0);
    capture(&before);
    for (int i = 0; i < 2 * PAIRS; i += 2) {
        pthread_mutex_init(&locks[i], NULL);
        pthread_mutex_init(&locks[i + 1], NULL);
        pthread_mutex_lock(&locks[i]);
        pthread_mutex_lock(&locks[i + 1]);
        pthread_mutex_unlock(&locks[i + 1]);
        pthread_mutex_unlock(&locks[i]);
    }
    capture(&after);
    CHECK(sigismember(&after.mask, SIGTRAP));
    CHECK(after.actions[SIGTRAP].sa_handler == SIG_IGN);
    CHECK(sigismember(&after.pending, SIGUSR1));
    for (int signo = 1; signo < NSIG; signo++) {
        CHECK(sigismember(&before.mask, signo) == sigismember(&after.mask, signo));
        CHECK(sigismember(&before.pending, signo) == sigismember(&after.pending, signo));
        CHECK(before.actions[signo].sa_handler == after.actions[signo].sa_handler);
        CHECK(before.actions[signo].sa_flags == after.actions[signo].sa_flags);
    }
    return NULL;
}

int main(void)
{
    static pthread_mutex_t main_locks[2 * PAIRS], worker_locks[2 * PAIRS];
    pthread_t worker;
    sigset_t everything;
    sigfillset(&everything);
    CHECK(signal(SIGTRAP, SIG_IGN) != SIG_ERR);
    CHECK(pthread_sigmask(SIG_SETMASK, &everything, NULL) == 0);
    CHECK(pthread_create(&worker, NULL, lock_and_compare, worker_locks) == 0);
    lock_and_compare(main_locks);
    CHECK(pthread_join(worker, NULL) == 0);
    puts("mask, dispositions and pending signals unchanged");
    return 0;
}
