/* The owner of a wanted mutex spins on a flag.
 * Expected: timeout
 * Report names: state_lock await_flag
 * Report matches: (?i)\bspin
 * Options: --timeout 1
 */
#include "../case.h"

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static int flag;

static void read_state(void)
{
    meet(2);
    touch(&state_lock);
}

static void await_flag(void)
{
    pthread_mutex_lock(&state_lock);
    meet(2);
    while (!peek(&flag))
        continue;
}

int main(void)
{
    run_both(read_state, await_flag);
}
