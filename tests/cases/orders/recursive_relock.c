/* Taking a recursive mutex again under a second lock is no edge back to it.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t outer = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, inner;

static void reenter(void)
{
    pthread_mutex_lock(&outer);
    nest(&inner, &outer);
    pthread_mutex_unlock(&outer);
}

int main(void)
{
    take_turn(reenter);
    take_turn(reenter);
}
