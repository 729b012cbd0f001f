/* A thread that holds a mutex runs a once routine, which takes a second mutex. Another thread
 * takes the two mutexes the other way round.
 * Expected: potential deadlock detected
 * Report names: tables_lock pool_lock build_tables shrink_pool
 */
#include "../case.h"

static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t tables_once = PTHREAD_ONCE_INIT;

static void build_tables(void)
{
    touch(&pool_lock);
}

static void first_use(void)
{
    pthread_mutex_lock(&tables_lock);
    pthread_once(&tables_once, build_tables);
    pthread_mutex_unlock(&tables_lock);
}

static void shrink_pool(void)
{
    nest(&pool_lock, &tables_lock);
}

int main(void)
{
    take_turn(first_use);
    take_turn(shrink_pool);
}
