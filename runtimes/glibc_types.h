/* Defines the lock types of glibc that programs take millions of times. They are in a header so
 * that the recorder's fastest entries can be compiled for them. Other types belong in glibc.c. */
#pragma once

#include "libc_layout.h"
#include "runtimes/lock_type.h"

static const LockType glibc_mutex = {
    OBJECT_MUTEX,
    .size = MUTEX_SPARE + 8,
    .tag_offset = MUTEX_SPARE,
    .held = {.any = ALL_BITS},
    .untagged = {GLIBC_MUTEX_KIND, .any = GLIBC_MUTEX_ROBUST | MUTEX_SHARED},
    MUTEX_TYPE_TESTS(GLIBC_MUTEX_KIND),
    .owner = {{.mask = FUTEX_OWNER_BITS,
               .when = {GLIBC_MUTEX_KIND, .any = GLIBC_MUTEX_ROBUST | GLIBC_MUTEX_INHERIT}},
              {GLIBC_MUTEX_OWNER, .mask = ALL_BITS}},
};

#define GLIBC_RWLOCK(...)                                                                          \
    {                                                                                              \
        OBJECT_RWLOCK,                                                                             \
            .size = GLIBC_RWLOCK_FLAGS + 4, .tag_offset = RWLOCK_SPARE,                            \
            .write_relock_fails = true, .held = {GLIBC_RWLOCK_WRITER, .any = ALL_BITS},            \
            .read_held = {{.any = ALL_BITS << GLIBC_READER_SHIFT, .none = GLIBC_WRITE_PHASE},      \
                          {GLIBC_OLD_RWLOCK_READERS, .any = ALL_BITS}},                            \
            .untagged = {GLIBC_RWLOCK_SHARED, .any = ALL_BITS},                                    \
            .shared = {GLIBC_RWLOCK_SHARED, .any = ALL_BITS},                                      \
            .writer_first = {GLIBC_RWLOCK_FLAGS, __VA_ARGS__}, .owner = {                          \
                {GLIBC_RWLOCK_WRITER, .mask = ALL_BITS}                                            \
            }                                                                                      \
    }

static const LockType glibc_rwlock =
    GLIBC_RWLOCK(.any = GLIBC_WRITER_FIRST, .none = ~(uint32_t)GLIBC_WRITER_FIRST);

static const LockType glibc_spinlock = {OBJECT_SPINLOCK, .size = 4,
                                        .held = {.any = ALL_BITS, .flipped = GLIBC_SPIN_FREE}};

/* As lock_type_number() gives them: glibc's first hooks name the types in this order. */
enum { GLIBC_MUTEX_NUMBER = 1, GLIBC_RWLOCK_NUMBER, GLIBC_SPINLOCK_NUMBER };
