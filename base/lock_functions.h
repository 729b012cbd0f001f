/* Tells from its name alone whether a function only takes a lock, or waits, for its caller. */
#pragma once

#include <stdbool.h>

typedef enum {
    NAMED_ORDINARY,
    NAMED_LOCKING,   /* Account::lock, db_lock: most likely a wrapper */
    NAMED_PRIMITIVE, /* Mutex::Lock, CondVar::Wait, uv_sem_wait */
    NAMED_GUARD,     /* the constructor of MutexLock or lock_guard */
} LockNaming;

/* Takes a demangled name, or NULL. */
LockNaming lock_naming(const char *function);
