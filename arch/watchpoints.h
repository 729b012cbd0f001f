/* Hardware watchpoints. They belong to one thread, which must be stopped. */
#pragma once

#include "base/address.h"

#include <stddef.h>
#include <sys/types.h>

enum { WATCHPOINTS = 4, WATCHPOINT_BYTES = 8 };

/* One, two, four or eight bytes, aligned to their size. */
typedef struct {
    Address address;
    size_t size;
} Watchpoint;

extern const bool watchpoints_are_supported;

/* They fire after a read or a write. A count of 0 clears them. */
bool watchpoints_set(pid_t tid, const Watchpoint *points, size_t count);
/* One bit for each that has just fired. */
unsigned watchpoints_fired(pid_t tid);
