/* Runs COUNT rounds of "threads", "barriers" or "locks", then prints its own peak memory plus its
 * parent's, in KiB.
 */
#include "../../cases/case.h"

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t round_over;
static long rounds;

static long peak_kib(pid_t pid)
{
    char line[256];
    long peak = 0;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    CHECK(status != NULL);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtol(line + 6, NULL, 10);
    fclose(status);
    return peak;
}

static void work(void)
{
    nest(&outer, &inner);
}

static void work_in_rounds(void)
{
    for (long i = 0; i < rounds; i++) {
        work();
        pthread_barrier_wait(&round_over);
    }
}

static void use_new_lock(void)
{
    pthread_mutex_t *lock = malloc(sizeof *lock);
    pthread_mutex_init(lock, NULL);
    nest(&outer, lock);
    pthread_mutex_destroy(lock);
    free(lock);
}

int main(int argc, char **argv)
{
    (void)argc;
    rounds = strtol(argv[2], NULL, 10);
    pthread_barrier_init(&round_over, NULL, 2);
    if (variant_is(argv, "barriers"))
        run_both(work_in_rounds, work_in_rounds);
    for (long i = 0; i < rounds && variant_is(argv, "threads"); i++)
        finish(start(work));
    for (long i = 0; i < rounds && variant_is(argv, "locks"); i++)
        use_new_lock();
    printf("%ld\n", peak_kib(getpid()) + peak_kib(getppid()));
}
