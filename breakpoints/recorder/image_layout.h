/* The head of the recorder as it is mapped into a target. */
#pragma once

#include "arch/patch_code.h"
#include "breakpoints/recorder/state.h"

#define IMAGE_NAME "dlwatch"

/* The calls that real programs make millions of times have entries of their own, for glibc, GLib
 * and the default depth of call sites. */
#define QUICK_LOCKS(X)                                                                             \
    X(MUTEX_LOCK, glibc_mutex, GLIBC_MUTEX_NUMBER, MODE_EXCLUSIVE)                                 \
    X(READ_LOCK, glibc_rwlock, GLIBC_RWLOCK_NUMBER, MODE_READ)                                     \
    X(WRITE_LOCK, glibc_rwlock, GLIBC_RWLOCK_NUMBER, MODE_WRITE)                                   \
    X(SPIN_LOCK, glibc_spinlock, GLIBC_SPINLOCK_NUMBER, MODE_EXCLUSIVE)
#define QUICK_UNLOCKS(X) X(MUTEX_UNLOCK) X(RWLOCK_UNLOCK) X(SPIN_UNLOCK)
#define QUICK_OTHERS(X)                                                                            \
    X(GMUTEX_LOCK, "g_mutex_lock") X(GMUTEX_UNLOCK, "g_mutex_unlock") X(FREE, "free")

/* A quick entry's number is also that of its slot. */
#define AS_ENUMERATOR(name, ...) QUICK_##name,
typedef enum {
    QUICK_LOCKS(AS_ENUMERATOR) QUICK_UNLOCKS(AS_ENUMERATOR) QUICK_MUTEX_TRY,
    QUICK_OTHERS(AS_ENUMERATOR) QUICK_ENTRIES
} QuickEntry;

/* A slot serves one hooked function: a stub that calls the recorder, then the displaced code. */
enum { SLOTS = 176, SLOT_SIZE = HOOK_STUB_SIZE + MOVED_SIZE };

typedef struct {
    char name[sizeof IMAGE_NAME];
    uint64_t checksum;               /* tells this build's recorder from another's */
    Address full_copy;               /* where that starts */
    LockType types[MOST_LOCK_TYPES]; /* by number */
} ImageLabel;

/* A process has one full copy of the image. Code that is out of a jump's reach of that gets another
 * without the roots, whose entries lead on to the first. */
typedef struct {
    Roots roots; /* the only part that is writable */
    _Alignas(PAGE_BYTES) ImageLabel label;
    _Alignas(64) uint8_t slots[SLOTS][SLOT_SIZE];
} ImageHead;

/* Offsets from the start of the image. They follow the head. */
typedef struct {
    uint32_t before, wrapped, quick[QUICK_ENTRIES];
} ImageEntries;
