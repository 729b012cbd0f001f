/* A ring through an array element's member, a lock behind a global pointer, and a local. */
#include "../../cases/case.h"

struct bucket {
    long entries;
    pthread_mutex_t lock;
};

struct settings {
    int verbosity;
    pthread_mutex_t lock;
};
static struct bucket buckets[32];
struct settings *config;
static void *local_address;

static void hold_and_want(pthread_mutex_t *held, pthread_mutex_t *wanted)
{
    pthread_mutex_lock(held);
    meet(3);
    pthread_mutex_lock(wanted);
}

static void rehash(void)
{
    hold_and_want(&buckets[17].lock, &config->lock);
}

static void reload(void)
{
    hold_and_want(&config->lock, local_address);
}

int main(void)
{
    pthread_mutex_t startup_lock = PTHREAD_MUTEX_INITIALIZER;
    local_address = &startup_lock;
    config = calloc(1, sizeof *config);
    start(rehash);
    start(reload);
    hold_and_want(&startup_lock, &buckets[17].lock);
    local_address = NULL;
}
