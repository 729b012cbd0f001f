/* The memory in which recorders keep their state. Once shared, it outlives the target's exit, exec
 * or crash, so the last events are never lost. A process and its forks use one arena. */
#pragma once

#include "breakpoints/recorder/state.h"

#include <glib.h>
#include <pthread.h>

typedef struct {
    size_t offset, size; /* size 0: none */
} Piece;

enum { SIZE_CLASSES = 32 };

typedef struct {
    ArenaHeader *header; /* the start of our own view, which never moves */
    size_t capacity, used;
    size_t dirty; /* how far earlier processes used it */
    GArray *spare[SIZE_CLASSES];
    GPtrArray *channels;
    uint64_t drained; /* the sequence number up to which events have been read */
    uint32_t wakeups_seen;
    bool shared, closing;
    int memfd;            /* -1 unless the file is our own */
    bool may_stay_mapped; /* a fork or a released process may keep it mapped, so it is never reused
                           */
    pthread_t relay;
    uint32_t relay_tid;
} Arena;

/* NULL if there is no address space for it. */
Arena *arena_new(void);
/* One that is shared from the start, in a file of ours. They are reused, as making one and its
 * thread costs more than all the rest of an exec. NULL if descriptors or memory are short. */
Arena *arena_new_shared(void);
void arena_free(Arena *arena);
/* Every Arena that exists. */
const GPtrArray *arenas(void);

/* Moves the contents into an empty memfd that the target maps too. */
bool arena_share(Arena *arena, int memfd);
void arena_wake(uint32_t *word);

/* Zeroed, and rounded up to a power of two. */
Piece arena_take(Arena *arena, size_t size);
void arena_give(Arena *arena, Piece piece);

static inline void *arena_at(const Arena *arena, Piece piece)
{
    return (uint8_t *)arena->header + piece.offset;
}
