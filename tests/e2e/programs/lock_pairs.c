/* Takes two locks in both orders, and then as many distinct pairs as the first argument says. With
 * a second argument, it ends in a deadlock that only the record of a read lock's holder can prove.
 */
#include "../../cases/case.h"

enum { SIDE = 1000 };

static pthread_mutex_t left, right, outer[SIDE], inner[SIDE];
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    nest(&right, &left);
}

static void read_then_lock(void)
{
    pthread_rwlock_rdlock(&table);
    meet(2);
    pthread_mutex_lock(&outer[0]);
}

static void lock_then_write(void)
{
    pthread_mutex_lock(&outer[0]);
    meet(2);
    pthread_rwlock_wrlock(&table);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    take_turn(left_first);
    take_turn(right_first);
    for (long pair = atol(argv[1]); pair-- > 0;)
        nest(&outer[pair % SIDE], &inner[pair / SIDE % SIDE]);
    if (argc > 2)
        run_both(read_then_lock, lock_then_write);
}
