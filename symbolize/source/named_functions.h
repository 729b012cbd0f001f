/* Finds the functions that a user has named, and what the compiler has made of them. A name is
 * plain, mangled or demangled. It may leave out its parameter list, its template arguments and,
 * unless it has no scope at all, its outer scopes. */
#pragma once

#include "symbolize/elf/module.h"

typedef enum {
    ARGUMENT_PASSED,
    ARGUMENT_CONSTANT, /* this copy of the function has it built in */
    ARGUMENT_UNKNOWN,
} FirstArgument;

typedef struct {
    const char *symbol;
    Extent extent;
    FirstArgument first_argument;
    uint64_t constant; /* an offset in the module */
} FunctionCopy;

/* The FunctionCopies of every function of that name, clones included. It reads DWARF only for local
 * functions and only from local files, so a target may be waiting. */
GArray *named_function_copies(Module *module, const char *name);

typedef struct {
    unsigned count;
    const char *file; /* of the first; may be NULL */
    int line;
} InlinedCalls;

/* It reads all of the module's DWARF. */
InlinedCalls named_function_inlined_calls(Module *module, const char *name);
