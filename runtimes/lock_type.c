#include "runtimes/runtime.h"

uint64_t lock_read_tag(Target *target, const LockType *type, Address lock)
{
    uint32_t copy[LARGEST_LOCK / sizeof(uint32_t)];
    return target_read(target, lock, copy, type->size) && lock_has_tag(type, copy)
               ? lock_stored_tag(type, copy)
               : 0;
}

pid_t lock_read_owner(Target *target, const LockType *type, Address lock)
{
    uint32_t copy[LARGEST_LOCK / sizeof(uint32_t)];
    const uint32_t owner =
        target_read(target, lock, copy, type->size) ? lock_field(copy, type->owner) : 0;
    return owner < LARGEST_TID ? (pid_t)owner : 0;
}
