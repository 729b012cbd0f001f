/* The head of an arena, and the allocator that recorders and the supervisor share. It takes no
 * lock, as any process that uses it may be killed at any moment. */
#pragma once

#include "arch/arch.h"

/* A block of an arena whose size is a power of two: its offset in cache lines, then the logarithm
 * of its size. 0 is none. It means the same in every process, which a pointer would not. */
typedef uint32_t Piece;

enum { SMALLEST_PIECE = 64, SIZE_CLASSES = 32, PAGE_ALIGNED_FROM = 128 << 10 };

/* mlockall counts all address space against a limit of 8 MiB, so the first view of an arena is
 * small. The recorder widens it, unless a seccomp filter forbids that. */
enum { FIRST_VIEW = 512 << 10, SANDBOXED_VIEW = 64 << 20 };

static inline uint64_t piece_offset(Piece piece)
{
    return (uint64_t)(piece / SIZE_CLASSES) * SMALLEST_PIECE;
}

static inline uint64_t piece_size(Piece piece)
{
    return piece ? 1ULL << piece % SIZE_CLASSES : 0;
}

static inline unsigned size_class_of(uint64_t size)
{
    return 64 - (unsigned)__builtin_clzll((size < SMALLEST_PIECE ? SMALLEST_PIECE : size) - 1);
}

typedef struct {
    uint64_t sequence;

    _Alignas(64) uint32_t supervisor; /* a robust futex: the kernel marks it when that dies */
    uint32_t needs_polling;           /* some recorder may make no system call to wake it */
    uint64_t capacity;
    Piece class_samples;

    _Alignas(64) uint32_t wakeups;
    uint32_t listening;  /* the supervisor is polling `wakeups`, and needs no futex call */
    uint32_t progress;   /* rises for as long as it reads logs and queries */
    uint32_t stalled_at; /* the progress at which a thread has given up waiting for it */
    Piece queries, threads_with_news; /* lists, newest first, which it takes whole */

    _Alignas(64) uint64_t used;
    uint64_t spare[SIZE_CLASSES]; /* lists of free pieces, each under a count of its changes */
} ArenaHeader;

/* Where a piece is for whoever asks; NULL if it lies beyond what they can map. */
typedef void *PieceLocator(void *context, Piece piece);

static inline uint64_t next_spare_head(uint64_t head, Piece first)
{
    return ((head >> 32) + 1) << 32 | first;
}

static inline Piece take_spare(ArenaHeader *arena, unsigned size_class, PieceLocator *locate,
                               void *context)
{
    uint64_t *list = &arena->spare[size_class];
    for (uint64_t head = __atomic_load_n(list, __ATOMIC_ACQUIRE);;) {
        const Piece first = (Piece)head;
        const Piece *next = first % SIZE_CLASSES == size_class ? locate(context, first) : 0;
        if (!next)
            return 0;
        if (__atomic_compare_exchange_n(
                list, &head, next_spare_head(head, __atomic_load_n(next, __ATOMIC_RELAXED)), false,
                __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
            return first;
    }
}

/* The piece holds what its last user left. 0 if there is no room. */
static inline Piece pieces_take(ArenaHeader *arena, uint64_t size, PieceLocator *locate,
                                void *context)
{
    const unsigned size_class = size_class_of(size);
    if (size_class >= SIZE_CLASSES)
        return 0;
    const Piece spare = take_spare(arena, size_class, locate, context);
    if (spare)
        return spare;
    size = 1ULL << size_class;
    const uint64_t alignment = size >= PAGE_ALIGNED_FROM ? LARGEST_PAGE_BYTES : SMALLEST_PIECE;
    for (uint64_t used = __atomic_load_n(&arena->used, __ATOMIC_RELAXED);;) {
        const uint64_t offset = (used + alignment - 1) / alignment * alignment;
        const Piece piece = (Piece)(offset / SMALLEST_PIECE * SIZE_CLASSES + size_class);
        if (offset + size > arena->capacity || !locate(context, piece))
            return 0;
        if (__atomic_compare_exchange_n(&arena->used, &used, offset + size, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return piece;
    }
}

/* `memory` is where the piece is for the caller. */
static inline void pieces_give(ArenaHeader *arena, Piece piece, void *memory)
{
    uint64_t *list = &arena->spare[piece % SIZE_CLASSES];
    uint64_t head = __atomic_load_n(list, __ATOMIC_RELAXED);
    do
        __atomic_store_n((Piece *)memory, (Piece)head, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(list, &head, next_spare_head(head, piece), false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED));
}

/* Puts a piece at the front of one of the lists that the supervisor takes. */
static inline void pieces_push(Piece *list, Piece piece, Piece *link)
{
    *link = __atomic_load_n(list, __ATOMIC_RELAXED);
    while (
        !__atomic_compare_exchange_n(list, link, piece, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
}
