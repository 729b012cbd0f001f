/* A Namer finds what the program calls an object in its memory. A name is exact or absent, never a
 * guess. These functions load debug info, so never call them while a target is stopped. */
#pragma once

#include "base/locks.h"
#include "base/trace.h"
#include "symbolize/names/class_names.h"
#include "symbolize/unwind/unwind.h"

typedef struct Namer Namer;

Namer *namer_new(Layout *layout);
void namer_free(Namer *namer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Namer, namer_free)

/* Offers the variables in one sleeping thread's LiveFrames. Keeps a reference; earlier ones win. */
void namer_add_thread(Namer *namer, GArray *frames);

/* "queue_lock", "buckets[17].lock", "config->lock", "Account::mu", "file in main", "stdout", "the
 * loader's lock"; or NULL. The address is the object's start or, for OBJECT_FUTEX and
 * OBJECT_LIBC_LOCK, its futex word. Static objects are named even after the process has gone. */
char *namer_name(Namer *namer, Address object, ObjectKind kind);

/* The same for a lock of the program's own making, which may be of any type. */
char *namer_name_own_lock(Namer *namer, Address lock);

/* The same for an object in a module's data, whether or not that is still loaded. */
char *static_object_name(Place place, ObjectKind kind);

/* The class of a lock that is not static. Unless `is_thorough`, only what the frames' variables
 * point to directly is looked at, which takes little time in any program. */
ClassName namer_class(Namer *namer, Address lock, ObjectKind kind, bool is_thorough);

/* Where a live lock_guard, unique_lock, scoped_lock or shared_lock in these frames took the lock,
 * or NULL. */
const Trace *namer_guard_site(Namer *namer, const GArray *frames, Address lock);
