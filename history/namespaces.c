/* Makes the order graph's LockNamespaces, and knows in which memory the locks of each lie. */
#include "history/history_state.h"

static void free_barrier(void *data)
{
    Barrier **rounds = data;
    for (ClockUse use = 0; use < CLOCK_USES; use++)
        barrier_free(rounds[use]);
    g_free(rounds);
}

static void free_origin(void *data)
{
    NamespaceOrigin *origin = data;
    g_hash_table_unref(origin->barriers);
    g_clear_pointer(&origin->space, origin->history->settings.release_space);
    g_free(origin);
}

static LockNamespace *new_namespace(const History *history, LockNamespace *parent,
                                    uint64_t forked_at)
{
    const NamespaceOrigin origin = {
        history, .barriers = g_hash_table_new_full(NULL, NULL, NULL, free_barrier)};
    return lock_namespace_new(history->order, parent, forked_at, g_memdup2(&origin, sizeof origin),
                              free_origin);
}

LockNamespace *history_place_locks(LockNamespace *locks, const SpaceHistory *space, uint64_t base)
{
    NamespaceOrigin *origin = lock_namespace_label(locks);
    origin->space = g_rc_box_acquire(space->owner);
    origin->base = base;
    return locks;
}

LockNamespace *history_new_locks(const SpaceHistory *space, uint64_t base)
{
    return history_place_locks(new_namespace(space->history, NULL, 0), space, base);
}

LockNamespace *history_fork_locks(const SpaceHistory *parent, uint64_t forked_at)
{
    return new_namespace(parent->history, parent->locks, forked_at);
}

AddressSpace *history_locate(const LockId *lock, Address *address)
{
    const NamespaceOrigin *origin = lock_namespace_label(lock->space);
    *address = address_add(unmarked_lock(lock->address), (int64_t)origin->base);
    return origin->space;
}
