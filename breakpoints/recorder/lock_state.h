/* What the recorder reads in glibc's and musl's lock objects. */
#pragma once

#include "breakpoints/recorder/platform.h"
#include "libc_layout.h"

/* The OP_* flags that describe a lock. Robust and shared locks, and musl's mutexes with an owner,
 * have no spare bytes, but are always set up by a call. */
HOT Op lock_traits(const Roots *roots, ObjectKind kind, Address lock)
{
    const bool musl = roots->libc == LIBC_MUSL;
    if (kind == OBJECT_MUTEX) {
        const uint32_t type = load32(lock, musl ? MUSL_MUTEX_TYPE : GLIBC_MUTEX_KIND);
        if (LIKELY(type == 0))
            return 0;
        const bool untagged = musl || type & (GLIBC_MUTEX_ROBUST | MUTEX_SHARED);
        return (untagged ? OP_UNTAGGED : 0) | (type & MUTEX_SHARED ? OP_SHARED : 0) |
               ((type & 3) == MUTEX_RECURSIVE ? OP_RECURSIVE : 0) |
               ((type & 3) == MUTEX_ERRORCHECK ? OP_ERRORCHECK : 0);
    }
    if (kind != OBJECT_RWLOCK)
        return OP_UNTAGGED;
    const bool shared = load32(lock, musl ? MUSL_RWLOCK_SHARED : GLIBC_RWLOCK_SHARED);
    const uint32_t flags = musl ? 0 : load32(lock, GLIBC_RWLOCK_FLAGS);
    const bool writer_first =
        UNLIKELY(flags) && (flags == GLIBC_WRITER_FIRST || roots->old_rwlocks);
    return (shared ? OP_UNTAGGED | OP_SHARED : 0) | (writer_first ? OP_WRITER_FIRST : 0);
}

HOT uint32_t *generation_of(const Roots *roots, Address lock)
{
    return &roots->process->generations[home_slot(address_value(lock)) % GENERATIONS];
}

HOT int tag_offset(ObjectKind kind)
{
    return kind == OBJECT_MUTEX ? MUTEX_SPARE : RWLOCK_SPARE;
}

/* Tells this lock from earlier ones at its address; unless it has the right ending, it has yet to
 * be tagged. */
HOT uint64_t lock_tag(const Roots *roots, ObjectKind kind, Address lock)
{
    if (lock_traits(roots, kind, lock) & OP_UNTAGGED)
        return (uint64_t)*generation_of(roots, lock) << TAG_SERIAL_SHIFT | tag_ending(lock);
    return load64(lock, tag_offset(kind));
}

/* The same for glibc alone, and 0 for its rarer kinds of lock. */
HOT uint64_t plain_tag(const Roots *roots, ObjectKind kind, Address lock)
{
    if (kind == OBJECT_SPINLOCK)
        return lock_tag(roots, kind, lock);
    const uint32_t rare = kind == OBJECT_MUTEX
                              ? load32(lock, GLIBC_MUTEX_KIND) & (GLIBC_MUTEX_ROBUST | MUTEX_SHARED)
                              : load32(lock, GLIBC_RWLOCK_SHARED);
    return UNLIKELY(rare) ? 0 : load64(lock, tag_offset(kind));
}

static inline uint32_t mutex_word(const Roots *roots, Address lock)
{
    return load32(lock, roots->libc == LIBC_MUSL ? MUSL_MUTEX_WORD : 0);
}

/* 0 if the mutex is free or does not say. */
static inline uint32_t mutex_owner(const Roots *roots, Address lock)
{
    if (roots->libc == LIBC_MUSL)
        return load32(lock, MUSL_MUTEX_TYPE) & 15 ? mutex_word(roots, lock) & FUTEX_OWNER_BITS : 0;
    if (load32(lock, GLIBC_MUTEX_KIND) & (GLIBC_MUTEX_ROBUST | GLIBC_MUTEX_INHERIT))
        return mutex_word(roots, lock) & FUTEX_OWNER_BITS;
    return load32(lock, GLIBC_MUTEX_OWNER);
}

static inline bool is_own_id(const ThreadState *thread, uint32_t owner)
{
    return owner && (owner == thread->tid || owner == thread->inherited_tid);
}

static inline bool mutex_still_held(const Roots *roots, const HoldEntry *hold,
                                    const ThreadState *thread)
{
    const uint32_t owner = mutex_owner(roots, hold->lock);
    if (hold->op & OP_INHERITED || (roots->libc == LIBC_MUSL && !owner))
        return mutex_word(roots, hold->lock) != 0;
    return is_own_id(thread, owner);
}

static inline bool rwlock_still_held(const Roots *roots, const HoldEntry *hold,
                                     const ThreadState *thread)
{
    const uint32_t word = load32(hold->lock, 0);
    if (roots->libc == LIBC_MUSL)
        return word != 0;
    if (op_mode(hold->op) == MODE_READ)
        return word >> GLIBC_READER_SHIFT
                   ? !(word & GLIBC_WRITE_PHASE)
                   : word <= 2 && load32(hold->lock, GLIBC_OLD_RWLOCK_READERS);
    const uint32_t writer = load32(hold->lock, GLIBC_RWLOCK_WRITER);
    return hold->op & OP_INHERITED ? writer != 0 : is_own_id(thread, writer);
}

static inline bool once_is_done(const Roots *roots, Address once)
{
    const uint32_t word = load32(once, 0);
    return roots->libc == LIBC_MUSL ? word == ONCE_DONE : word & ONCE_DONE;
}

/* A hold is pushed when the lock is asked for, and nothing of ours runs when the call returns. So a
 * failed call, a longjmp, an unlock by another thread or a finished once-control leaves one behind,
 * and the object has the last word before a hold is believed. */
COLD bool lock_still_held(const Roots *roots, const HoldEntry *hold, const ThreadState *thread,
                          Address sp)
{
    const ObjectKind kind = op_kind(hold->op);
    if (kind == OBJECT_ONCE)
        return sp < hold->once_sp && load32(hold->once_sp, 0) == hold->once_return &&
               load32(hold->lock, 0) && !once_is_done(roots, hold->lock);
    if (kind == OBJECT_STATIC_GUARD)
        return !(load32(hold->lock, 0) & GUARD_DONE) && load32(hold->lock, 0) & GUARD_PENDING;
    if (kind == OBJECT_SPINLOCK)
        return roots->libc == LIBC_MUSL ? load32(hold->lock, 0) != 0
                                        : (int32_t)load32(hold->lock, 0) <= 0;
    if (!(lock_traits(roots, kind, hold->lock) & OP_UNTAGGED) &&
        load64(hold->lock, tag_offset(kind)) != hold->tag)
        return false;
    return kind == OBJECT_MUTEX ? mutex_still_held(roots, hold, thread)
                                : rwlock_still_held(roots, hold, thread);
}

static inline uint32_t barrier_capacity(const Roots *roots, Address barrier)
{
    const uint32_t count = load32(barrier, BARRIER_COUNT);
    if (roots->libc == LIBC_MUSL)
        return (count & INT32_MAX) + 1;
    const uint32_t old_count = load32(barrier, GLIBC_BARRIER_SHARED);
    return old_count & ~(uint32_t)MUTEX_SHARED ? old_count : count;
}
