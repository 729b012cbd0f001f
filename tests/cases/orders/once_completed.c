/* A once routine took a mutex; a later call under that mutex finds the control complete.
 * Expected: no deadlock detected
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t pool_once = PTHREAD_ONCE_INIT;

static void build_pool(void)
{
    touch(&pool_lock);
}

static void first_use(void)
{
    pthread_once(&pool_once, build_pool);
}

static void later_use(void)
{
    pthread_mutex_lock(&pool_lock);
    pthread_once(&pool_once, build_pool);
    pthread_mutex_unlock(&pool_lock);
}

int main(void)
{
    take_turn(first_use);
    take_turn(later_use);
}
