/* A fast timer's handler sets an alarm, which is hooked, at awkward moments. Afterwards two threads
 * take two locks in opposite orders.
 *   start        It interrupts threads that are just starting.
 *   sandboxed    The same under a seccomp filter.
 *   outer_stack  It interrupts new lock orders, on a signal stack in an outer frame of the thread.
 *   outer_stack_sandboxed  The same under a seccomp filter.
 */
#include "../../cases/case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

enum { THREADS = 1500, AT_ONCE = 30, ORDERS = 60000, SIGNAL_STACK = 32 << 10, EVERY_NS = 40000 };

static pthread_mutex_t left, right, table;

static void on_tick(int number)
{
    (void)number;
    alarm(0);
}

static void allow_ticks(bool allowed)
{
    sigset_t ticks;
    sigemptyset(&ticks);
    sigaddset(&ticks, SIGUSR1);
    CHECK(pthread_sigmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, &ticks, NULL) == 0);
}

static void *work(void *unused)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    nest(&table, &own);
    return unused;
}

static void start_threads(int count, int at_once)
{
    sigset_t none;
    pthread_attr_t attributes;
    sigemptyset(&none);
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setsigmask_np(&attributes, &none) == 0);
    allow_ticks(false);
    for (int started = 0; started < count; started += at_once) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < at_once; i++)
            CHECK(pthread_create(&threads[i], &attributes, work, NULL) == 0);
        for (int i = 0; i < at_once; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

static void take_new_orders(void)
{
    static pthread_mutex_t entries[ORDERS];
    char stack[SIGNAL_STACK];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    for (int i = 0; i < ORDERS; i++)
        nest(&table, &entries[i]);
    allow_ticks(false);
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
}

static void install_filter(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    nest(&right, &left);
}

int main(int argc, char **argv)
{
    timer_t timer;
    const struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_ONSTACK};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    CHECK(argc == 2 && sigaction(SIGUSR1, &action, NULL) == 0);
    if (strstr(argv[1], "sandboxed"))
        install_filter();
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, EVERY_NS}, {0, EVERY_NS}}, NULL) == 0);
    if (strstr(argv[1], "outer_stack"))
        take_new_orders();
    else if (strcmp(argv[1], "sandboxed") == 0)
        start_threads(THREADS / 10, 1); /* each spins while it waits for dlwatch */
    else
        start_threads(THREADS, AT_ONCE);
    CHECK(timer_delete(timer) == 0);
    take_turn(left_first);
    take_turn(right_first);
    say("bye");
}
