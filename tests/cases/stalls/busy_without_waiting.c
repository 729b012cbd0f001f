/* One thread keeps taking a free spinlock of its own making, and another keeps making large reads,
 * which a stop would cut short. Neither waits.
 * Expected: no deadlock detected
 * Options: --stall 200ms
 */
#include "../case.h"

static int word, done;
static volatile long turns;

static void take_turns(void)
{
    while (!peek(&done)) {
        while (__atomic_exchange_n(&word, 1, __ATOMIC_ACQUIRE))
            continue;
        turns++;
        __atomic_store_n(&word, 0, __ATOMIC_RELEASE);
    }
}

static void read_zeros(void)
{
    static char buffer[16 << 20];
    const int zeros = open("/dev/zero", O_RDONLY);
    while (!peek(&done))
        CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer);
}

int main(void)
{
    const pthread_t taker = start(take_turns), reader = start(read_zeros);
    sleep(1);
    bump(&done);
    finish(taker);
    finish(reader);
}
