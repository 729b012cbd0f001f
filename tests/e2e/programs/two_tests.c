/* A library and two of its tests, which are built as separate programs: with -DFORWARD and without.
 * The library is part of each, or with -DSHARED it is the plugin that the first argument names. */
#include "../../cases/case.h"

#include <dlfcn.h>

/* Nothing but the names of its instances shows that this is a lock. */
struct turnstile {
    long passes;
    pthread_mutex_t raw;
};

struct peer {
    long queued;
    struct turnstile outbox_lock;
};

void notify_peer(struct peer *peer);
void unsubscribe(struct peer *peer);
void count_queued(struct peer *peer);

#if defined PLUGIN || !defined SHARED
static struct turnstile table_lock;

__attribute__((noinline)) static void enter(struct turnstile *turnstile)
{
    pthread_mutex_lock(&turnstile->raw);
    turnstile->passes++;
}

__attribute__((noinline)) void notify_peer(struct peer *peer)
{
    enter(&table_lock);
    enter(&peer->outbox_lock);
    peer->queued++;
    pthread_mutex_unlock(&peer->outbox_lock.raw);
    pthread_mutex_unlock(&table_lock.raw);
}

__attribute__((noinline)) void unsubscribe(struct peer *peer)
{
    enter(&peer->outbox_lock);
    enter(&table_lock);
    peer->queued = 0;
    pthread_mutex_unlock(&table_lock.raw);
    pthread_mutex_unlock(&peer->outbox_lock.raw);
}

__attribute__((noinline)) void count_queued(struct peer *peer)
{
    enter(&peer->outbox_lock);
    peer->queued++;
    pthread_mutex_unlock(&peer->outbox_lock.raw);
}
#endif

#ifndef PLUGIN
#ifdef SHARED
#define CALL(function) ((void (*)(struct peer *))dlsym(dlopen(argv[1], RTLD_NOW), #function))
#else
#define CALL(function) function
#endif

int main(int argc, char **argv)
{
    struct peer *peer = calloc(1, sizeof *peer);
    CHECK(peer && argc > 0 && argv[0]);
    CALL(count_queued)(peer);
#ifdef FORWARD
    CALL(notify_peer)(peer);
#else
    CALL(unsubscribe)(peer);
#endif
    free(peer);
    return 0;
}
#endif
