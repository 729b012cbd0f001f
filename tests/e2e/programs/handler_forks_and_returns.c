/* A timer's handler forks, and returns in the child too, while the program takes locks in orders
 * that are new ("new", "sandboxed", "raw") or known ("known"). Afterwards two threads take two
 * locks in opposite orders. */
#include "../../cases/case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

enum { FORKS = 400, ENTRIES = 1 << 16, CALLS_IN_CHILD = 50, DELAY_NS = 30000 };

static pthread_mutex_t left, right, table, entries[ENTRIES];
static volatile pid_t child = -1;
static bool forks_raw;

static void on_tick(int number)
{
    (void)number;
    child = forks_raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
}

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    nest(&right, &left);
}

static void take_entry(bool is_new)
{
    static unsigned taken;
    pthread_mutex_t *entry = &entries[taken++ % ENTRIES];
    if (is_new)
        *entry = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    nest(&table, entry);
}

int main(int argc, char **argv)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(argc == 2 && signal(SIGUSR1, on_tick) != SIG_ERR);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    if (variant_is(argv, "sandboxed"))
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    forks_raw = variant_is(argv, "raw");
    const bool is_new = !variant_is(argv, "known");
    for (int forks = 0; forks < (variant_is(argv, "sandboxed") ? FORKS / 4 : FORKS); forks++) {
        child = -1;
        CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, DELAY_NS}}, NULL) == 0);
        while (child < 0)
            take_entry(is_new);
        for (int i = 0; i < CALLS_IN_CHILD; i++)
            take_entry(is_new);
        if (child == 0)
            _exit(0);
        CHECK(finish_child(child) == 0);
    }
    take_turn(left_first);
    take_turn(right_first);
    say("bye");
}
