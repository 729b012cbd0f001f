/* Finds a thread's control block, whose address is its pthread_t, from its thread pointer. The
 * recorder uses this too. */
#pragma once

#include "base/address.h"
#include "libc_layout.h"

#include <stddef.h>

typedef uint64_t WordReader(void *context, Address from);

static inline __attribute__((always_inline)) bool
has_glibc_self_pointer(WordReader *read, void *context, Address block)
{
    return read(context, address_add(block, GLIBC_THREAD_SELF)) ==
           address_value(block) + GLIBC_THREAD_SELF_PLUS;
}

/* Where the block lies under the thread pointer, its size differs from one glibc to the next, and a
 * stripped one does not say what it is. NULL if the block has yet to be set up. */
static inline __attribute__((always_inline)) Address
glibc_control_block(WordReader *read, void *context, Address thread_pointer)
{
    if (GLIBC_THREAD_MOST_BELOW == 0)
        return thread_pointer;
    for (int below = GLIBC_THREAD_LEAST_BELOW; below <= GLIBC_THREAD_MOST_BELOW;
         below += GLIBC_THREAD_ALIGNMENT)
        if (has_glibc_self_pointer(read, context, address_add(thread_pointer, -below)))
            return address_add(thread_pointer, -below);
    return NULL;
}

static inline Address musl_control_block(Address thread_pointer)
{
    return address_add(thread_pointer, -MUSL_THREAD_BELOW);
}
