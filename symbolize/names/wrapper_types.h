/* Tells a type that is a lock, such as a Mutex around a pthread mutex, from one that has a lock. */
#pragma once

#include "symbolize/names/die_types.h"

typedef enum {
    WRAPPER_NO,
    WRAPPER_LOCKABLE, /* perhaps: it has data of its own, but its users lock and unlock it */
    WRAPPER_BARE,     /* perhaps: it has nothing but the lock, and notes about that */
    WRAPPER_YES,      /* by its name, or by being both of those */
    WRAPPER_UNNAMED,  /* it is anonymous or the standard library's, so it names no class either */
} WrapperVerdict;

/* `name` is the record's qualified name, or its typedef's. */
WrapperVerdict wrapper_verdict(Dwarf_Die record, const char *name);
/* Whether a member or a variable is called as locks are: "mu_", "outbox_mutex", "tableLock". */
bool is_named_as_lock(const char *identifier);
