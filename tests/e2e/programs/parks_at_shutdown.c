/* Shuts down as a JVM does: one thread ends holding a lock, which parks another for good. */
#include "../../cases/case.h"

static pthread_mutex_t world_lock;

static void work(void)
{
    touch(&world_lock);
}

static void stop_the_world(void)
{
    pthread_mutex_lock(&world_lock);
    start(work);
    usleep(200000);
}

int main(void)
{
    finish(start(stop_the_world));
}
