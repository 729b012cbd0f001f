/* Runs one script a thread, main's first. Steps: mN, tN, rN and wN take lock N (mutex, trylock,
 * read, write) and ")" releases the latest; cN and jN create and join thread N; "b" waits at a
 * barrier of all threads but main. Only one thread at a time holds locks, so it never hangs.
 */
#include "../../cases/case.h"

enum { MOST = 10 };

static pthread_mutex_t mutexes[MOST];
static pthread_rwlock_t rwlocks[MOST];
static pthread_t threads[MOST];
static pthread_barrier_t barrier;
static char **scripts;
static bool floor_taken;

/* Returns the step after the block's closing parenthesis. */
static const char *run_block(const char *step)
{
    char kind = step[0];
    int lock = step[1] - '0';
    if (kind == 'm')
        pthread_mutex_lock(&mutexes[lock]);
    else if (kind == 't')
        CHECK(pthread_mutex_trylock(&mutexes[lock]) == 0);
    else if (kind == 'r')
        pthread_rwlock_rdlock(&rwlocks[lock]);
    else
        pthread_rwlock_wrlock(&rwlocks[lock]);
    for (step += 2; *step != ')';)
        step = run_block(step);
    if (kind == 'm' || kind == 't')
        pthread_mutex_unlock(&mutexes[lock]);
    else
        pthread_rwlock_unlock(&rwlocks[lock]);
    return step + 1;
}

static const char *run_block_alone(const char *step)
{
    while (__atomic_test_and_set(&floor_taken, __ATOMIC_ACQUIRE))
        usleep(100);
    step = run_block(step);
    __atomic_clear(&floor_taken, __ATOMIC_RELEASE);
    return step;
}

static void *run_script(void *script)
{
    for (const char *step = script; *step;) {
        if (*step == 'b') {
            pthread_barrier_wait(&barrier);
            step++;
        } else if (*step == 'c') {
            pthread_create(&threads[step[1] - '0'], NULL, run_script, scripts[step[1] - '0']);
            step += 2;
        } else if (*step == 'j') {
            finish(threads[step[1] - '0']);
            step += 2;
        } else {
            step = run_block_alone(step);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    scripts = argv + 1;
    pthread_barrier_init(&barrier, NULL, (unsigned)argc - 2);
    run_script(scripts[0]);
}
