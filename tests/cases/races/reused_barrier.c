/* Two threads take turns to write, with a round of one barrier between turns.
 * Expected: no deadlock detected
 * Options: --race total
 */
#include "../case.h"

static volatile int total;
static pthread_barrier_t turn_over;

static void play(int side)
{
    for (int round = 0; round < 20; round++) {
        if (round % 2 == side)
            total++;
        pthread_barrier_wait(&turn_over);
    }
}

static void play_even(void)
{
    play(0);
}

static void play_odd(void)
{
    play(1);
}

int main(void)
{
    pthread_barrier_init(&turn_over, NULL, 2);
    run_both(play_even, play_odd);
}
