/* One side holds the gate for writing, which keeps the reading side out.
 * Expected: no deadlock detected
 * Reported from: all
 */
#include "../case.h"

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t left, right;

static void left_first(void)
{
    pthread_rwlock_rdlock(&gate);
    nest(&left, &right);
    pthread_rwlock_unlock(&gate);
}

static void right_first(void)
{
    pthread_rwlock_wrlock(&gate);
    nest(&right, &left);
    pthread_rwlock_unlock(&gate);
}

int main(void)
{
    take_turn(left_first);
    take_turn(right_first);
}
