/* Main takes one order while it holds the lock that its new threads wait for before the other.
 * Expected: no deadlock detected
 * Report names: --cycles=all
 * May remark: a lock-order cycle was ruled out only by
 * Reported from: all
 * Variants: mutex rwlock grandchild
 */
#include "../case.h"

static pthread_mutex_t gate, left, right;
static pthread_rwlock_t shared_gate = PTHREAD_RWLOCK_INITIALIZER;

static void pass_mutex(void)
{
    touch(&gate);
    nest(&right, &left);
}

static void pass_rwlock(void)
{
    pthread_rwlock_rdlock(&shared_gate);
    pthread_rwlock_unlock(&shared_gate);
    nest(&right, &left);
}

static void delegate(void)
{
    finish(start(pass_mutex));
}

int main(int argc, char **argv)
{
    (void)argc;
    Job *job = variant_is(argv, "mutex")    ? pass_mutex
               : variant_is(argv, "rwlock") ? pass_rwlock
                                            : delegate;
    pthread_mutex_lock(&gate);
    pthread_rwlock_wrlock(&shared_gate);
    const pthread_t first = start(job), second = start(job);
    nest(&left, &right);
    pthread_rwlock_unlock(&shared_gate);
    pthread_mutex_unlock(&gate);
    finish(first);
    finish(second);
}
