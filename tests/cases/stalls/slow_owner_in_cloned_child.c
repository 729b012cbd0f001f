/* After a raw clone, glibc keeps the parent's id for the first thread. That thread holds a mutex
 * for longer than the stall time, and a worker waits for it.
 * Expected: stall
 * Report names: config_lock hold_config
 * Options: --stall=500ms
 */
#include "../case.h"

#include <sched.h>

static pthread_mutex_t config_lock, log_lock;
static char stack[1 << 20];

static void read_config(void)
{
    touch(&config_lock);
}

static int hold_config(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&config_lock);
    const pthread_t reader = start(read_config);
    touch(&log_lock);
    sleep(2);
    pthread_mutex_unlock(&config_lock);
    finish(reader);
    _exit(0);
}

int main(void)
{
    return finish_child(clone(hold_config, stack + sizeof stack, SIGCHLD, NULL));
}
