/* Each call has a new mutex at the same stack address, with no init or destroy call.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t lasting = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void use_local(bool local_first)
{
    pthread_mutex_t local = PTHREAD_MUTEX_INITIALIZER;
    if (local_first)
        nest(&local, &lasting);
    else
        nest(&lasting, &local);
}

int main(void)
{
    for (int i = 0; i < 2000; i++)
        use_local(i % 2);
}
