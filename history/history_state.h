/* What the files of history/ share. */
#pragma once

#include "history/history.h"

struct History {
    HistorySettings settings;
    OrderGraph *order;
    bool (*found)(const Cycle *, void *);
    void *found_context;
    GHashTable *shared_files; /* device and inode -> LockNamespace */
    GPtrArray *ended_spaces;  /* of LockNamespace; NULL unless they are kept */
    GHashTable *deadlocked;   /* a set of LockSerials */
    uint64_t threads_started;
};

struct SpaceHistory {
    History *history;
    AddressSpace *owner;
    Layout *layout;
    LockNamespace *locks;
    GHashTable *living;   /* a set of ThreadHistories */
    GHashTable *joinable; /* pthread_t -> ThreadHistory */
    GHashTable *misuses;  /* lock -> MisuseRecord */
    GQueue ended;
};

/* The label of a LockNamespace: memory in which its addresses, plus `base`, can be read. */
typedef struct {
    const History *history;
    AddressSpace *space;
    uint64_t base;
    GHashTable *barriers; /* address -> Barrier *[CLOCK_USES] */
} NamespaceOrigin;

/* For a lock that is known by its address alone, which may be in shared memory. */
LockId history_untagged_id(SpaceHistory *space, const Hold *lock);
void thread_history_unref(void *thread);
