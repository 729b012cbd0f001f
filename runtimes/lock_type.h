/* Describes a type of lock as plain data: where it says that it is held, and by whom. The recorder
 * gets a copy inside the target, so a type holds no pointer and this file calls no library. */
#pragma once

#include "base/event.h"

#include <stdbool.h>

/* Passes if the 32-bit word at the offset, with the `flipped` bits inverted, has any of some bits
 * and none of others. A test that is left out never passes. */
typedef struct {
    uint8_t offset;
    uint32_t any, none, flipped;
} WordTest;

#define ALL_BITS UINT32_MAX

/* A number in the object. Of two fields, the first applies if its test passes or is left out. */
typedef struct {
    uint8_t offset, plus;
    uint32_t mask;
    WordTest when;
} WordField;

/* A lock is bare if it belongs to no C library, so that it has no bytes to spare for a tag. */
typedef enum {
    NOT_BARE,
    BARE_WITH_CALLS, /* an init or a destructor lies between any two at one address */
    BARE_IMPLICIT,   /* zeroed memory is one, and it may be freed with no call */
    BARE_DECLARED,   /* by --lock: the same, and its unlocks may go unseen */
} Bareness;

/* A type with no `held` test is opaque: nothing is read from it, and its holds are believed. */
struct LockType {
    ObjectKind kind;
    uint8_t size;       /* how many leading bytes the rest of this refers to */
    uint8_t tag_offset; /* of eight unused bytes that every new lock has zeroed; 0 if none */
    bool write_relock_fails;
    WordTest held, read_held[2];
    WordTest untagged; /* this lock uses those bytes after all, or other processes see them */
    WordTest shared, recursive, errorcheck;
    WordTest writer_first; /* new readers queue behind a waiting writer */
    WordTest done;         /* of a once-control */
    WordField owner[2];    /* a thread id */
    WordField capacity[2]; /* of a barrier */
    Bareness bare;
    WordTest contended; /* of a bare lock that any thread may unlock: it may have waiters */
    bool always_recursive;
    uint32_t try_success; /* a try call has succeeded if it returns any of these bits; or else 0 */
    char name[24];        /* of a bare type, as reports show it */
};

/* Both C libraries keep a mutex's type in the same bits. */
#define MUTEX_TYPE_TESTS(offset)                                                                   \
    .shared = {offset, MUTEX_SHARED, 0, 0},                                                        \
    .recursive = {offset, MUTEX_RECURSIVE, MUTEX_ERRORCHECK, 0},                                   \
    .errorcheck = {offset, MUTEX_ERRORCHECK, MUTEX_RECURSIVE, 0}

enum { LARGEST_LOCK = 64, MOST_LOCK_TYPES = 28 };
/* All the pairs of functions that --lock names share one type, but each has a number of its own. */
enum { DECLARED_TYPE = MOST_LOCK_TYPES - 1, FIRST_DECLARED_NUMBER = 32, MOST_DECLARED = 32 };

/* The lock itself in the target, or a copy of its first LockType.size bytes. */
typedef const volatile uint32_t *LockWords;

static inline bool lock_passes(LockWords lock, WordTest test)
{
    if (!test.any)
        return false;
    const uint32_t word = lock[test.offset / sizeof *lock] ^ test.flipped;
    return word & test.any && !(word & test.none);
}

static inline const WordField *lock_field_in_force(LockWords lock, const WordField fields[2])
{
    const WordField *field = &fields[fields->when.any && !lock_passes(lock, fields->when)];
    return field->mask ? field : (const WordField *)0;
}

/* 0 if this lock has no such field. */
static inline uint32_t lock_field(LockWords lock, const WordField fields[2])
{
    const WordField *field = lock_field_in_force(lock, fields);
    return field ? (lock[field->offset / sizeof *lock] & field->mask) + field->plus : 0;
}

static inline bool lock_is_read_held(const LockType *type, LockWords lock)
{
    return lock_passes(lock, type->read_held[0]) || lock_passes(lock, type->read_held[1]);
}

static inline bool lock_is_opaque(const LockType *type)
{
    return type->bare && !type->held.any;
}

static inline bool tag_is_declared(uint64_t tag)
{
    return tag_is_bare(tag) && (tag & BARE_TAG_TYPE) == DECLARED_TYPE;
}

/* As the order graph has it. */
static inline Address hold_address(const Hold *hold)
{
    return tag_is_declared(hold->tag) ? declared_lock(hold->lock) : hold->lock;
}

static inline bool lock_has_tag(const LockType *type, LockWords lock)
{
    return type->tag_offset && !lock_passes(lock, type->untagged);
}

static inline uint64_t lock_stored_tag(const LockType *type, LockWords lock)
{
    typedef uint64_t __attribute__((may_alias, aligned(4))) Tag;
    return *(const volatile Tag *)&lock[type->tag_offset / sizeof *lock];
}
