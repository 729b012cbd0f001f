/* A lock held across pthread_create orders only what is done during that one hold. Here the new
 * thread happens to come last, but could have run beside main's order.
 * Expected: potential deadlock detected
 * Report names: left right
 * Reported from: concurrent
 * Variants: released retaken waited readers tried baton
 */
#include "../case.h"

static pthread_mutex_t gate, left, right;
static pthread_rwlock_t shared_gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static char **arguments;
static int main_is_done;

static void follow(void)
{
    await_count(&main_is_done, 1);
    if (variant_is(arguments, "readers")) {
        pthread_rwlock_rdlock(&shared_gate);
        pthread_rwlock_unlock(&shared_gate);
    } else if (!variant_is(arguments, "tried")) {
        if (variant_is(arguments, "baton"))
            pthread_mutex_unlock(&gate);
        touch(&gate);
    } else if (pthread_mutex_trylock(&gate) == 0) {
        pthread_mutex_unlock(&gate);
    }
    nest(&right, &left);
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    const bool reads = variant_is(argv, "readers");
    CHECK((reads ? pthread_rwlock_rdlock(&shared_gate) : pthread_mutex_lock(&gate)) == 0);
    const pthread_t thread = start(follow);
    bool holds = !reads && !variant_is(argv, "baton");
    for (int round = 0; round < 2; round++) {
        nest(&left, &right);
        if (round == 0 && variant_is(argv, "waited"))
            pthread_cond_timedwait(&never, &gate, &(struct timespec){0});
        if (round == 0 && (variant_is(argv, "released") || variant_is(argv, "retaken"))) {
            pthread_mutex_unlock(&gate);
            holds = variant_is(argv, "retaken") && pthread_mutex_lock(&gate) == 0;
        }
    }
    if (holds)
        pthread_mutex_unlock(&gate);
    if (reads)
        pthread_rwlock_unlock(&shared_gate);
    bump(&main_is_done);
    finish(thread);
}
