/* A mutex is destroyed and initialised again between the two orders, so it is a different lock.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t lasting, slot;

static void slot_last(void)
{
    pthread_mutex_init(&slot, NULL);
    nest(&lasting, &slot);
    pthread_mutex_destroy(&slot);
}

static void slot_first(void)
{
    pthread_mutex_init(&slot, NULL);
    nest(&slot, &lasting);
    pthread_mutex_destroy(&slot);
}

int main(void)
{
    take_turn(slot_last);
    take_turn(slot_first);
}
