/* Each argument names something to do, most of them an inversion; others only tell commands apart.
 * After "backward", the other side of each inversion goes first. MOVED shifts the lines.
 */
#include "../../cases/case.h"

#include <sys/syscall.h>

#ifdef MOVED
#line 500
#endif

static pthread_mutex_t ledger, audit, cache, store, inbox, outbox, slots[4];
static pthread_mutex_t *first_on_heap, *second_on_heap;
static const char *task;
static bool backward;
static int total, input_ended;

#define NEST(first, second)                                                                        \
    (pthread_mutex_lock(first), pthread_mutex_lock(second), pthread_mutex_unlock(second),          \
     pthread_mutex_unlock(first))

static bool task_is(const char *name)
{
    return strcmp(task, name) == 0;
}

static void update(void)
{
    if (task_is("ledger"))
        NEST(&ledger, &audit);
    if (task_is("cache"))
        NEST(&cache, &store);
    if (task_is("mail"))
        NEST(&inbox, &outbox);
    if (task_is("slots"))
        NEST(&slots[0], &slots[1]);
    if (task_is("more-slots"))
        NEST(&slots[2], &slots[3]);
}

static void review(void)
{
    if (task_is("ledger"))
        NEST(&audit, &ledger);
    if (task_is("cache"))
        NEST(&store, &cache);
    if (task_is("mail"))
        NEST(&outbox, &inbox);
    if (task_is("slots"))
        NEST(&slots[1], &slots[0]);
    if (task_is("more-slots"))
        NEST(&slots[3], &slots[2]);
}

/* The fingerprints of these have only nest() to go by. */
static void invert_on_heap(Job *forward, Job *reverse)
{
    first_on_heap = calloc(1, sizeof *first_on_heap);
    second_on_heap = calloc(1, sizeof *second_on_heap);
    take_turn(backward ? reverse : forward);
    take_turn(backward ? forward : reverse);
}

static void import_forward(void)
{
    nest(first_on_heap, second_on_heap);
}

static void export_forward(void)
{
    nest(first_on_heap, second_on_heap);
}

static void roll_back(void)
{
    nest(second_on_heap, first_on_heap);
}

static void stick_in_update(void)
{
    cross(&ledger, &audit);
}

static void stick_in_review(void)
{
    cross(&audit, &ledger);
}

static void count(void)
{
    total++;
}

static bool main_is_reading(void)
{
    char call[16] = "";
    FILE *file = fopen("/proc/self/syscall", "re");
    CHECK(file && fgets(call, sizeof call, file));
    fclose(file);
    char *end;
    return strtol(call, &end, 10) == SYS_read && end != call;
}

/* The stall is then the same in every run. */
static void await_ledger(void)
{
    while (!main_is_reading() && !peek(&input_ended))
        usleep(500);
    touch(&ledger);
}

static void hold_until_input_ends(void)
{
    pthread_mutex_lock(&ledger);
    const pthread_t waiter = start(await_ledger);
    while (getchar() != EOF) {
    }
    bump(&input_ended);
    pthread_mutex_unlock(&ledger);
    finish(waiter);
}

static void return_at_once(int signo)
{
    (void)signo;
}

static void prepare_for_abort(void)
{
    sigset_t all;
    sigfillset(&all);
    if (task_is("block-signals"))
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (task_is("ignore-abort"))
        signal(SIGABRT, SIG_IGN);
    if (task_is("handle-abort"))
        signal(SIGABRT, return_at_once);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        task = argv[i];
        backward |= task_is("backward");
        prepare_for_abort();
        take_turn(backward ? review : update);
        take_turn(backward ? update : review);
        if (task_is("import") || task_is("export"))
            invert_on_heap(task_is("import") ? import_forward : export_forward, roll_back);
        if (task_is("deadlock"))
            run_both(stick_in_update, stick_in_review);
        if (task_is("race"))
            run_both(count, count);
        if (task_is("stall"))
            hold_until_input_ends();
        if (task_is("fail"))
            return 3;
    }
    return total < 0;
}
