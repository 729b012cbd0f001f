/* Two threads cross two mutexes of one type. Each type waits on its futex differently, and the
 * last locker of a priority-inheritance cycle parks on its own stack.
 * Expected: deadlock detected
 * Report names: debit_lock credit_lock debit credit
 * Variants: normal adaptive recursive errorcheck robust inherit shared
 */
#include "../case.h"

static pthread_mutex_t debit_lock, credit_lock;

static void debit(void)
{
    cross(&debit_lock, &credit_lock);
}

static void credit(void)
{
    cross(&credit_lock, &debit_lock);
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_mutexattr_t type;
    pthread_mutexattr_init(&type);
    if (variant_is(argv, "normal"))
        pthread_mutexattr_settype(&type, PTHREAD_MUTEX_NORMAL);
    if (variant_is(argv, "adaptive"))
        pthread_mutexattr_settype(&type, PTHREAD_MUTEX_ADAPTIVE_NP);
    if (variant_is(argv, "recursive"))
        pthread_mutexattr_settype(&type, PTHREAD_MUTEX_RECURSIVE);
    if (variant_is(argv, "errorcheck"))
        pthread_mutexattr_settype(&type, PTHREAD_MUTEX_ERRORCHECK);
    if (variant_is(argv, "robust"))
        pthread_mutexattr_setrobust(&type, PTHREAD_MUTEX_ROBUST);
    if (variant_is(argv, "inherit"))
        pthread_mutexattr_setprotocol(&type, PTHREAD_PRIO_INHERIT);
    if (variant_is(argv, "shared"))
        pthread_mutexattr_setpshared(&type, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&debit_lock, &type);
    pthread_mutex_init(&credit_lock, &type);
    run_both(debit, credit);
}
