/* Readers use trylock while one writer blocks.
 * Expected: no deadlock detected
 */
#include "suite.h"

enum { READERS = 4, ROUNDS = 50 };

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static long left, right;
static atomic_long torn_reads;

static void read_if_free(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (pthread_rwlock_tryrdlock(&table) == 0) {
            torn_reads += left != right;
            usleep(MILLISECOND / 10);
            pthread_rwlock_unlock(&table);
        }
        usleep(MILLISECOND / 10);
    }
}

static void update(int id)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_rwlock_wrlock(&table);
        left++;
        usleep(MILLISECOND / 10);
        right++;
        pthread_rwlock_unlock(&table);
    }
}

int main(void)
{
    start(READERS, read_if_free);
    start(1, update);
    join_all();
    return check_total(right, ROUNDS) || check_total(torn_reads, 0);
}
