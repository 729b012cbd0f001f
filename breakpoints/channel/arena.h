/* The memory in which recorders keep their state. Once shared, it outlives the target's exit, exec
 * or crash, so the last events are never lost. */
#pragma once

#include "breakpoints/recorder/state.h"

#include <glib.h>
#include <pthread.h>

typedef struct {
    ArenaHeader *header; /* the start of our own view, which never moves */
    size_t capacity;
    bool shared, closing;
    int memfd; /* -1 unless it is shared, and a descriptor can be spared */
    /* The target has a shared flock on the file, which lasts as long as any process maps that. */
    bool is_flocked;
    pthread_t relay;
    uint32_t relay_tid;
} Arena;

/* NULL if there is no address space for it. */
Arena *arena_new(void);
/* One that is shared from the start, in a file of ours. They are reused, as making one and its
 * thread costs more than all the rest of an exec. NULL if descriptors or memory are short. */
Arena *arena_new_shared(void);
/* Recorders that still use it take that for our death. */
void arena_free(Arena *arena);
/* Moves the contents into an empty memfd that the target maps too, and takes that over. */
bool arena_share(Arena *arena, int memfd);
/* Whether some process is known to map it still. */
bool arena_is_mapped(const Arena *arena);
void arena_wake(void *word);

/* Zeroed; 0 if there is no room. */
Piece arena_take(Arena *arena, size_t size);
/* The piece may be garbage. */
void arena_give(Arena *arena, Piece piece);

/* NULL unless the piece lies in the arena and is at least this large. */
static inline void *arena_at(const Arena *arena, Piece piece, size_t least)
{
    const bool is_valid = piece_offset(piece) >= sizeof(ArenaHeader) &&
                          piece_size(piece) >= MAX(least, SMALLEST_PIECE) &&
                          piece_offset(piece) + piece_size(piece) <= arena->capacity;
    return is_valid ? (uint8_t *)arena->header + piece_offset(piece) : NULL;
}
