/* Takes random sets of striped locks under a gate, until dlwatch has to merge the sets. Then, from
 * the same call sites, it does what the argument says, and another thread takes two of the locks in
 * the other order while it holds the gate for reading. */
#include "../../cases/case.h"

enum { STRIPES = 40, KEYS = 8, TRANSACTIONS = 15000, RARE = 19, LOW = 20, HIGH = 22 };

typedef enum { GATE_WRITTEN, GATE_READ, GATE_LEFT_OUT } Gate;

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t stripes[STRIPES];
static char *const *arguments;
static int inverted = LOW;

static void transact(unsigned long set, Gate how)
{
    if (how == GATE_WRITTEN)
        pthread_rwlock_wrlock(&gate);
    if (how == GATE_READ)
        pthread_rwlock_rdlock(&gate);
    for (int i = 0; i < STRIPES; i++)
        if (set >> i & 1)
            pthread_mutex_lock(&stripes[i]);
    for (int i = STRIPES; i-- > 0;)
        if (set >> i & 1)
            pthread_mutex_unlock(&stripes[i]);
    if (how != GATE_LEFT_OUT)
        pthread_rwlock_unlock(&gate);
}

static unsigned long random_set(void)
{
    unsigned long set = 0;
    for (int key = 0; key < KEYS; key++)
        set |= 1UL << random() % STRIPES;
    return set & ~(1UL << RARE);
}

static void invert(void)
{
    pthread_rwlock_rdlock(&gate);
    nest(&stripes[HIGH], &stripes[inverted]);
    pthread_rwlock_unlock(&gate);
}

/* The ring is far too small for these, if they are still news. */
static void work_while_dlwatch_is_stopped(Gate how, int count, int stop_at)
{
    for (int i = 0; i < count; i++) {
        if (i == stop_at)
            CHECK(kill(getppid(), SIGSTOP) == 0);
        transact(random_set(), how);
    }
    CHECK(kill(getppid(), SIGCONT) == 0);
}

/* One call for all, so that the last transaction differs from the others only in its locks. */
static void work(void)
{
    const bool is_rare = variant_is(arguments, "rare_lock");
    const bool is_late = variant_is(arguments, "new_phase");
    const Gate usual = is_rare || is_late ? GATE_LEFT_OUT : GATE_WRITTEN;
    const Gate last = variant_is(arguments, "gate_read")       ? GATE_READ
                      : variant_is(arguments, "gate_left_out") ? GATE_LEFT_OUT
                                                               : usual;
    /* Neither of the inverted locks is among the outermost. */
    const unsigned long last_set = 0x3f | 1UL << LOW | (unsigned long)is_rare << RARE | 1UL << HIGH;
    inverted = is_rare ? RARE : LOW;
    for (volatile int i = 0; i <= TRANSACTIONS; i++) {
        if (i == TRANSACTIONS && is_late)
            take_turn(invert);
        transact(i < TRANSACTIONS ? random_set() : last_set, i < TRANSACTIONS ? usual : last);
    }
}

int main(int argc, char **argv)
{
    arguments = argv;
    if (argc > 2) {
        work_while_dlwatch_is_stopped(GATE_WRITTEN, atoi(argv[2]) + 200000, atoi(argv[2]));
        return 0;
    }
    take_turn(work);
    if (!variant_is(argv, "new_phase"))
        take_turn(invert);
}
