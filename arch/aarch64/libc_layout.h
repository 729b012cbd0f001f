/* What the C libraries lay out differently on each processor. x86_64/libc_layout.h says what these
 * mean. */
#pragma once

#include "arch/libc_objects.h"

enum { GLIBC_SPIN_FREE = 0, GLIBC_SPIN_AWAITED_FROM = 1, GLIBC_SPIN_AWAITED_TO = 1 };

/* glibc's pointer is specific[0], which leads to specific_1stblock. */
enum {
    GLIBC_THREAD_TID = 208,
    GLIBC_THREAD_SELF = 784,
    GLIBC_THREAD_SELF_PLUS = 272,
    GLIBC_THREAD_ALIGNMENT = 16,
    MUSL_THREAD_NEXT = 16,
    MUSL_THREAD_TID = 32,
    MUSL_THREAD_STATE = 40,
};

/* glibc's block has about 1,800 bytes, so even the last try reads inside it. musl's is that of 1.2.
 */
enum { GLIBC_THREAD_LEAST_BELOW = 1728, GLIBC_THREAD_MOST_BELOW = 2560, MUSL_THREAD_BELOW = 200 };
