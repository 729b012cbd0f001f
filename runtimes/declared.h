/* The program's own locks, which --lock declares by their functions. They are the same for every
 * process of a run. */
#pragma once

#include "runtimes/hook.h"
#include "symbolize/source/named_functions.h"

/* One of the two names of a pair, and what has become of it so far. */
typedef struct {
    Hook hook; /* its symbol is the name as it was typed */
    unsigned pair;
    bool was_found;
    bool needs_traps;         /* a copy had no room for a jump, so its process ran on int3 */
    const char *skipped_copy; /* the interned symbol of a copy that cannot be hooked; may be NULL */
} DeclaredName;

typedef struct {
    DeclaredName *name;
    FunctionCopy copy;
} DeclaredFunction;

/* The strings must last for the run. Fails if there are MOST_DECLARED pairs already. */
bool declared_add(const char *lock, const char *unlock);
DeclaredName *declared_names(size_t *count);

static inline DeclaredName *declared_name_of(const Hook *hook)
{
    return (DeclaredName *)hook;
}

/* Of DeclaredFunction; it is kept with the module. */
const GArray *declared_functions_in(Module *module);
/* The first of the Modules that have any. It has a reference to each. */
const GPtrArray *declared_modules(void);
