/* Byte offsets and bits in the C libraries' synchronisation objects, where they are the same on
 * every processor. Include it through libc_layout.h, which has the rest. */
#pragma once

/* The same in glibc and musl. */
enum {
    MUTEX_RECURSIVE = 1,
    MUTEX_ERRORCHECK = 2,
    MUTEX_SHARED = 0x80,
    MUTEX_SPARE = 24,  /* eight unused bytes, zeroed by every way of making a new lock */
    RWLOCK_SPARE = 40, /* glibc before 2.25 counts its waiters at 16 */
    BARRIER_COUNT = 8,
    ONCE_DONE = 2,
    GUARD_DONE = 0xff,
    GUARD_PENDING = 0xff00,
    FUTEX_OWNER_BITS = 0x3fffffff,
};

enum {
    GLIBC_MUTEX_OWNER = 8,
    GLIBC_MUTEX_KIND = 16,
    GLIBC_MUTEX_ROBUST = 0x10,
    GLIBC_MUTEX_INHERIT = 0x20,
    GLIBC_MUTEX_PROTECT = 0x40,
    GLIBC_MUTEX_KIND_BITS = 0x3f3,
    GLIBC_OLD_RWLOCK_READERS = 4, /* before 2.25, when the first word was an inner lock */
    GLIBC_RWLOCK_PHASE_FUTEX = 8,
    GLIBC_RWLOCK_WRITERS_FUTEX = 12,
    GLIBC_RWLOCK_WRITER = 24,
    GLIBC_RWLOCK_SHARED = 28,
    GLIBC_RWLOCK_FLAGS = 48,
    GLIBC_WRITER_FIRST = 2,
    GLIBC_WRITE_PHASE = 1,
    GLIBC_WRITE_LOCKED = 2,
    GLIBC_READERS_PARKED = 4,
    GLIBC_READER_SHIFT = 3,
    GLIBC_BARRIER_ROUND = 4,
    GLIBC_BARRIER_SHARED = 12, /* 0 or 128; before 2.23, the count */
};

enum {
    MUSL_MUTEX_TYPE = 0,
    MUSL_MUTEX_WORD = 4,
    MUSL_MUTEX_WAITERS = 8,
    MUSL_MUTEX_BUSY = 16,
    MUSL_RWLOCK_SHARED = 8,
};
