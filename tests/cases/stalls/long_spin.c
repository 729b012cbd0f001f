/* A thread waits for a lock without blocking, for longer than the stall time.
 * Expected: stall
 * Variants: exchange compare watch try
 * Options: --stall 400ms
 * Report names: table_lock update_table
 */
#include "../case.h"

static struct {
    int word;
    pthread_mutex_t mutex;
} table_lock = {1, PTHREAD_MUTEX_INITIALIZER};
static char **arguments;

static void update_table(void)
{
    if (variant_is(arguments, "exchange"))
        while (__atomic_exchange_n(&table_lock.word, 1, __ATOMIC_ACQUIRE))
            continue;
    else if (variant_is(arguments, "compare"))
        while (!__sync_bool_compare_and_swap(&table_lock.word, 0, 1))
            continue;
    else if (variant_is(arguments, "watch"))
        while (peek(&table_lock.word))
            continue;
    else
        while (pthread_mutex_trylock(&table_lock.mutex) != 0)
            usleep(2000);
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    pthread_mutex_lock(&table_lock.mutex);
    const pthread_t updater = start(update_table);
    sleep(3);
    __atomic_store_n(&table_lock.word, 0, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&table_lock.mutex);
    finish(updater);
}
