/* These functions read the C library's own data, without its debug info. */
#pragma once

#include "base/locks.h"
#include "symbolize/elf/layout.h"

/* "stdout", "the loader's lock" and the like, or NULL. */
const char *libc_object_name(Layout *layout, Address object, ObjectKind kind);
/* The futex word of a FILE's lock. */
Address libc_stream_lock(Target *target, Address stream);
/* The usable size of the live glibc allocation that starts here; 0 if there is none. */
uint64_t libc_allocation_size(Target *target, Address start);
