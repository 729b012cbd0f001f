#include "tracee/lock_key.h"

#include "base/each.h"

LockKey lock_key(Target *target, Address lock)
{
    const Mapping *mapping = target_mapping_at(target, lock);
    if (!mapping || !mapping->shared)
        return (LockKey){.owner = target, .offset = address_value(lock)};
    return (LockKey){NULL, mapping->device, mapping->inode,
                     address_value(lock) - address_value(mapping->start) + mapping->offset};
}

bool lock_key_equal(const LockKey *a, const LockKey *b)
{
    return a->owner == b->owner && a->device == b->device && a->inode == b->inode &&
           a->offset == b->offset;
}

Address lock_key_address(const LockKey *key, Target *target)
{
    if (key->owner)
        return key->owner == target ? address_of(key->offset) : NULL;
    EACH (const Mapping, mapping, target_mappings(target)) {
        const Address there = address_add(mapping->start, (int64_t)(key->offset - mapping->offset));
        if (mapping->shared && mapping->inode == key->inode && mapping->device == key->device &&
            there >= mapping->start && there < mapping->end)
            return there;
    }
    return NULL;
}
