/* Both threads write under the same lock.
 * Expected: no deadlock detected
 * Options: --race total
 * Variants: mutex rwlock spinlock
 */
#include "../case.h"

static volatile int total;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;

static void under_mutex(void)
{
    pthread_mutex_lock(&mutex);
    total++;
    pthread_mutex_unlock(&mutex);
}

static void under_rwlock(void)
{
    pthread_rwlock_wrlock(&rwlock);
    total++;
    pthread_rwlock_unlock(&rwlock);
}

static void under_spinlock(void)
{
    pthread_spin_lock(&spinlock);
    total++;
    pthread_spin_unlock(&spinlock);
}

int main(int argc, char **argv)
{
    (void)argc;
    Job *add = variant_is(argv, "rwlock") ? under_rwlock : under_mutex;
    if (variant_is(argv, "spinlock"))
        add = under_spinlock;
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    run_both(add, add);
}
