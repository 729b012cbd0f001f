/* A once routine needs a mutex whose owner is waiting for that routine to finish.
 * Expected: deadlock detected
 * Report names: config_lock load_config reconfigure
 */
#include "../case.h"

static pthread_mutex_t config_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t config_once = PTHREAD_ONCE_INIT;

static void load_config(void)
{
    meet(2);
    touch(&config_lock);
}

static void first_use(void)
{
    pthread_once(&config_once, load_config);
}

static void reconfigure(void)
{
    pthread_mutex_lock(&config_lock);
    meet(2);
    pthread_once(&config_once, load_config);
}

int main(void)
{
    run_both(first_use, reconfigure);
}
