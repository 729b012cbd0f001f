/* Timed, clock, rwlock and spinlock requests all make edges.
 * Expected: potential deadlock detected
 * Report names: mutex_first mutex_last
 * Variants: timed clock write timedwrite spin
 */
#include "../case.h"

static pthread_mutex_t outer, mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static char **arguments;

static int acquire(void)
{
    struct timespec real = seconds_from_now(CLOCK_REALTIME, 60);
    struct timespec steady = seconds_from_now(CLOCK_MONOTONIC, 60);
    if (variant_is(arguments, "clock"))
        return pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &steady);
    if (variant_is(arguments, "write"))
        return pthread_rwlock_wrlock(&rwlock);
    if (variant_is(arguments, "timedwrite"))
        return pthread_rwlock_timedwrlock(&rwlock, &real);
    if (variant_is(arguments, "spin"))
        return pthread_spin_lock(&spinlock);
    return pthread_mutex_timedlock(&mutex, &real);
}

static void release(void)
{
    if (variant_is(arguments, "write") || variant_is(arguments, "timedwrite"))
        pthread_rwlock_unlock(&rwlock);
    else if (variant_is(arguments, "spin"))
        pthread_spin_unlock(&spinlock);
    else
        pthread_mutex_unlock(&mutex);
}

static void mutex_first(void)
{
    pthread_mutex_lock(&outer);
    CHECK(acquire() == 0);
    release();
    pthread_mutex_unlock(&outer);
}

static void mutex_last(void)
{
    CHECK(acquire() == 0);
    touch(&outer);
    release();
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    take_turn(mutex_first);
    take_turn(mutex_last);
}
