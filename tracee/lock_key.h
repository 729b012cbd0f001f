/* Says whether two addresses are the same lock, in one process or in several that share memory. */
#pragma once

#include "tracee/target.h"

typedef struct {
    const Target *owner; /* of private memory; NULL for shared memory, which the file tells */
    dev_t device;
    ino_t inode;
    uint64_t offset; /* in that file; for private memory, the address */
} LockKey;

/* Goes by the mappings as they were last read. */
LockKey lock_key(Target *target, Address lock);
bool lock_key_equal(const LockKey *a, const LockKey *b);
/* Where a process has that lock; NULL if it does not. */
Address lock_key_address(const LockKey *key, Target *target);
