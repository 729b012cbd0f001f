/* The locks of a four-lock cycle never all exist at once: one is destroyed before another is
 * made.
 * Expected: no deadlock detected
 */
#include "../case.h"

static pthread_mutex_t early, lasting, other, late;

static void first_half(void)
{
    pthread_mutex_init(&early, NULL);
    nest(&lasting, &early);
    nest(&early, &other);
    pthread_mutex_destroy(&early);
}

static void second_half(void)
{
    pthread_mutex_init(&late, NULL);
    nest(&other, &late);
    nest(&late, &lasting);
    pthread_mutex_destroy(&late);
}

int main(void)
{
    take_turn(first_half);
    take_turn(second_half);
}
