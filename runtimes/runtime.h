/* The functions that are hooked. A new one is one row in hooks.c. */
#pragma once

#include "breakpoints/recorder/image_layout.h"

typedef enum {
    IN_GLIBC = 1 << 0, /* the module that implements threads */
    IN_MUSL = 1 << 1,
    IN_LIBC = 1 << 2, /* the C library proper, which before glibc 2.34 is another module */
    IN_LOADER = 1 << 3,
    IN_CXX_RUNTIME = 1 << 4,
    IN_LEAK_CHECKER = 1 << 5,
    FOR_RACES = 1 << 6,    /* only with --race */
    FOR_LEAKS = 1 << 7,    /* only in a program with a leak checker */
    FOR_RECORDER = 1 << 8, /* needless or too costly as an int3 */
    CALLS_TRY = 1 << 9,    /* musl builds it on a try call */
} HookFlags;

typedef struct {
    const char *symbol;
    Op op;
    unsigned flags;
} Hook;

/* A hook's index is the number of its slot. */
extern const Hook hooks[];
extern const size_t hook_count;
