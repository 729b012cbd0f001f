/* What the recorder reads in a lock object, as its LockType describes it. */
#pragma once

#include "breakpoints/recorder/platform.h"

HOT ObjectKind op_kind(Op op)
{
    return type_of(op)->kind;
}

/* The OP_* flags that describe a lock. */
static inline Op lock_traits(Op op, Address lock)
{
    const LockType *type = type_of(op);
    const LockWords words = lock_words(type, lock);
    return (lock_has_tag(type, words) ? 0 : OP_UNTAGGED) |
           (lock_passes(words, type->shared) ? OP_SHARED : 0) |
           (lock_passes(words, type->writer_first) ? OP_WRITER_FIRST : 0) |
           (lock_passes(words, type->recursive) ? OP_RECURSIVE : 0) |
           (lock_passes(words, type->errorcheck) ? OP_ERRORCHECK : 0);
}

HOT uint32_t *generation_of(const Roots *roots, Address lock)
{
    return &roots->process->generations[home_slot(address_value(lock)) % GENERATIONS];
}

/* Tells this lock from earlier ones at its address; unless it has the right ending, it has yet to
 * be tagged. A lock with no room for a tag is always set up by a call, which counts generations. */
HOT uint64_t lock_tag(const Roots *roots, const LockType *type, Address lock)
{
    const LockWords words = lock_words(type, lock);
    if (LIKELY(lock_has_tag(type, words)))
        return lock_stored_tag(type, words);
    return (uint64_t)*generation_of(roots, lock) << TAG_SERIAL_SHIFT | tag_ending(lock);
}

static inline bool lock_is_held(Op op, Address lock)
{
    const LockType *type = type_of(op);
    const LockWords words = lock_words(type, lock);
    return lock_passes(words, type->held) || lock_is_read_held(type, words);
}

/* 0 if the lock is free or does not say. */
static inline uint32_t lock_owner(Op op, Address lock)
{
    return lock_field(lock_words(type_of(op), lock), type_of(op)->owner);
}

static inline bool is_own_id(const ThreadState *thread, uint32_t owner)
{
    return owner && (owner == thread->tid || owner == thread->inherited_tid);
}

static inline bool once_is_done(Op op, Address once)
{
    return lock_passes(lock_words(type_of(op), once), type_of(op)->done);
}

/* A hold is pushed when the lock is asked for, and nothing of ours runs when the call returns. So a
 * failed call, a longjmp, an unlock by another thread or a finished once-control leaves one behind,
 * and the object has the last word before a hold is believed. */
COLD bool lock_still_held(const HoldEntry *hold, const ThreadState *thread, Address sp)
{
    const LockType *type = type_of(hold->op);
    if (!hold->lock)
        return false;
    if (type->kind == OBJECT_ONCE &&
        (sp >= hold->once_sp || load32(hold->once_sp, 0) != hold->once_return))
        return false;
    const LockWords words = lock_words(type, hold->lock);
    if (lock_passes(words, type->done) ||
        (lock_has_tag(type, words) && lock_stored_tag(type, words) != hold->tag))
        return false;
    if (op_mode(hold->op) == MODE_READ)
        return lock_is_read_held(type, words);
    if (hold->op & OP_INHERITED || !lock_field_in_force(words, type->owner))
        return lock_passes(words, type->held);
    return is_own_id(thread, lock_field(words, type->owner));
}
