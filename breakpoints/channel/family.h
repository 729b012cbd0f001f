/* A family is a program and its forks, which share an arena. It lasts as long as any process maps
 * that, since a fork may ask for a channel long after its parent has gone. */
#pragma once

#include "breakpoints/channel/arena.h"
#include "breakpoints/probes.h"

typedef struct Channel Channel;

/* What the child of a fork starts from. */
struct ForkPoint {
    Channel *parent; /* a reference */
    Address handle;  /* of the thread that forked */
    uint32_t number; /* counts that process's forks */
    Piece holds;
    ThreadHistory *origin; /* NULL if the fork went unseen */
    bool has_same_code;    /* as the parent has now */
    uint32_t loads;
};

typedef struct {
    Arena *arena;
    const ProbeHandlers *handlers;
    GHashTable *channels; /* those of living processes, by id */
    uint32_t channels_made;
    Channel *founder;    /* a reference; it stands in for a parent that is no longer known */
    GHashTable *threads; /* the Piece of a ThreadState -> ThreadProbes */
    GPtrArray *unread;   /* the ThreadProbes whose logs may have more */
    GQueue forks;        /* of ForkPoint, for children that have yet to ask; oldest first */
    GHashTable *unborn;  /* a ticket's number -> the ThreadHistory of a thread yet to start */
    uint64_t creates, purged_at;
    uint32_t wakeups_seen;
} Family;

/* Takes over the arena. */
Family *family_new(Arena *arena, const ProbeHandlers *handlers);
/* Every Family that exists. */
const GPtrArray *families(void);
/* Frees those that have no channel and, unless `even_if_mapped`, can get no more. */
void families_collect(bool even_if_mapped);

void family_expect_thread(Family *family, uint64_t ticket, ThreadHistory *origin);
/* These two give up what they return; NULL if there is none. */
ThreadHistory *family_take_thread(Family *family, uint64_t ticket);
ForkPoint *family_take_fork(Family *family, uint32_t channel, Address handle, uint32_t forks);
/* The same for a child that is to get a channel, with the counts that it has inherited. Never NULL.
 */
ForkPoint *family_claim_fork(Family *family, uint32_t channel, Address handle, uint32_t forks,
                             uint32_t loads);

/* Takes over the fork. One that `is_unlikely` to be asked for is the first to be forgotten. */
void family_expect_fork(Family *family, ForkPoint *fork, bool is_unlikely);
void family_free_fork(Family *family, ForkPoint *fork);
