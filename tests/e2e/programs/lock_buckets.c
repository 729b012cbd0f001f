/* Holds a gate and every bucket of a table, again and again. In the last round it lets go of the
 * gate early, and so takes `left` and `right` without it.
 * Arguments: the count of buckets, the step by which they are unlocked, and what to let go early:
 * `gate`, or `bucket`, which leaves no cycle. */
#include "../../cases/case.h"

enum { ROUNDS = 4 };

static pthread_mutex_t gate, left, right, *buckets;
static long count, step;
static bool keeps_gate;

static void resize(void)
{
    for (volatile int round = 1; round <= ROUNDS; round++) {
        pthread_mutex_t *early = round < ROUNDS ? NULL : keeps_gate ? &buckets[0] : &gate;
        pthread_mutex_lock(&gate);
        for (long i = 0; i < count; i++)
            pthread_mutex_lock(&buckets[i]);
        if (early)
            pthread_mutex_unlock(early);
        nest(&left, &right);
        for (long i = 0; i < count; i++)
            if (&buckets[i * step % count] != early)
                pthread_mutex_unlock(&buckets[i * step % count]);
        if (early != &gate)
            pthread_mutex_unlock(&gate);
    }
}

static void evict(void)
{
    pthread_mutex_lock(&gate);
    nest(&right, &left);
    pthread_mutex_unlock(&gate);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    count = atol(argv[1]);
    step = atol(argv[2]);
    keeps_gate = strcmp(argv[3], "bucket") == 0;
    CHECK((buckets = calloc((size_t)count, sizeof *buckets)) != NULL);
    take_turn(resize);
    take_turn(evict);
    for (long i = 0; i < count; i++)
        pthread_mutex_destroy(&buckets[i]);
}
