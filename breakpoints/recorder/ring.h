/* A thread's news for the supervisor: the set of what it has told, and the ring that it tells in.
 */
#pragma once

#include "breakpoints/recorder/stack_walk.h"

enum { WAKING_RING_WORDS = 8192 };

HOT bool is_seen(const ThreadState *thread, uint64_t key)
{
    const uint64_t slot = seen_slot(key, __atomic_load_n(&thread->seen_mask, __ATOMIC_ACQUIRE));
    const uint64_t *seen = thread->seen;
    return LIKELY(seen[slot] == key) || seen[slot ^ 1] == key;
}

static inline void mark_seen(ThreadState *thread, uint64_t key)
{
    put_seen(thread->seen, thread->seen_mask, key);
}

static inline bool make_room(const Roots *roots, ThreadState *thread, uint32_t words)
{
    while (thread->head + words > thread->room_until) {
        thread->room_until =
            __atomic_load_n(&thread->tail, __ATOMIC_ACQUIRE) + thread->ring_mask + 1;
        if (thread->head + words > thread->room_until && !ask(roots, thread, QUERY_RING))
            return false;
    }
    return true;
}

/* The number puts the events of all threads in one order that respects causality. */
static inline uint64_t take_sequence(const Roots *roots, ThreadState *thread)
{
    if (!thread->sequence)
        thread->sequence = __atomic_add_fetch(&roots->arena->sequence, 1, __ATOMIC_SEQ_CST);
    return thread->sequence;
}

COLD void emit(const Roots *roots, ThreadState *thread, unsigned type, Op op, uint64_t depth,
               const uint64_t *words, uint32_t count)
{
    if (!make_room(roots, thread, RECORD_HEAD_WORDS + count))
        return;
    const uint64_t sequence = take_sequence(roots, thread);
    uint64_t *const ring = thread->ring;
    const uint64_t mask = thread->ring_mask, start = thread->head;
    uint64_t head = start;
    ring[head++ & mask] = sequence;
    ring[head++ & mask] = (uint64_t)op << 32 | count << 8 | type;
    ring[head++ & mask] = depth;
    for (uint32_t i = 0; i < count; i++)
        ring[head++ & mask] = words[i];
    __atomic_store_n(&thread->head, head, __ATOMIC_RELEASE);
    /* A small ring is left to fill, which is how it gets to grow. */
    if (mask >= WAKING_RING_WORDS && (start ^ head) > mask / 2)
        wake_supervisor(roots);
}

#define EMIT(roots, thread, type, op, depth, ...)                                                  \
    emit(roots, thread, type, op, depth, (const uint64_t[]){__VA_ARGS__},                          \
         sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Returns the hash of the caller's stack, which the supervisor then knows. */
COLD uint64_t tell_stack(const Roots *roots, ThreadState *thread, const Call *call,
                         uint32_t own_frames)
{
    uint64_t words[RECORDED_FRAMES + 1];
    WalkResult walk;
    for (uint64_t asked = 0;; asked = walk.unknown) {
        walk = walk_stack(roots, call->sp, call->fp, own_frames, words + 1);
        if (!walk.unknown || walk.unknown == asked)
            break;
        thread->unknown_pc = walk.unknown;
        thread->asked_in = *call;
        ask(roots, thread, QUERY_NEW_SITE);
    }
    if (!is_seen(thread, walk.hash)) {
        words[0] = walk.hash;
        emit(roots, thread, RECORD_STACK, 0, 0, words, walk.count + 1);
        mark_seen(thread, walk.hash);
    }
    return walk.hash;
}
