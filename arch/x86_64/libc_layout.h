/* What the C libraries lay out differently on each processor. */
#pragma once

#include "arch/libc_objects.h"

/* While a spinlock has a waiter, its word is in this range. */
enum { GLIBC_SPIN_FREE = 1, GLIBC_SPIN_AWAITED_FROM = -0x7fffffff, GLIBC_SPIN_AWAITED_TO = -1 };

/* A thread's control block. One word in it points into the block itself. */
enum {
    GLIBC_THREAD_TID = 720,
    GLIBC_THREAD_SELF = 16,
    GLIBC_THREAD_SELF_PLUS = 0,
    GLIBC_THREAD_ALIGNMENT = 64,
    MUSL_THREAD_NEXT = 24,
    MUSL_THREAD_TID = 48,
    MUSL_THREAD_STATE = 56,
};

/* How far under the thread pointer that block starts. */
enum { GLIBC_THREAD_LEAST_BELOW = 0, GLIBC_THREAD_MOST_BELOW = 0, MUSL_THREAD_BELOW = 0 };
