/* Each thread writes many times under a lock of its own. That is one pair of sites.
 * Expected: data race detected
 * Report names: total set_low set_high low_lock high_lock
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_mutex_t low_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t high_lock = PTHREAD_MUTEX_INITIALIZER;

static void set_low(void)
{
    for (int i = 0; i < 50; i++) {
        pthread_mutex_lock(&low_lock);
        total = 1;
        pthread_mutex_unlock(&low_lock);
    }
}

static void set_high(void)
{
    for (int i = 0; i < 50; i++) {
        pthread_mutex_lock(&high_lock);
        total = 2;
        pthread_mutex_unlock(&high_lock);
    }
}

int main(void)
{
    take_turn(set_low);
    take_turn(set_high);
}
