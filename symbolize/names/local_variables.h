/* This lists the variables that are in scope at one place in the code. */
#pragma once

#include "symbolize/elf/module.h"
#include "symbolize/names/die_types.h"

typedef struct {
    Dwarf_Die die, type;
    Dwarf_Die function; /* or inlined call */
    size_t scope;       /* its position in debug_info_scopes() */
    size_t callee;      /* that of the inlined call its function is in, or SIZE_MAX */
    bool parameter;
    bool passed;      /* its function is at a later line than its declaration */
    bool initialised; /* else its slot on the stack may hold leftovers */
} LocalVariable;

/* The LocalVariables declared so far, innermost scope first; cached for the run. */
const GArray *local_variables_at(Place place);
