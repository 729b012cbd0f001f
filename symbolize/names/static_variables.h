/* These functions find the debug entries of global and static variables without parsing every
 * unit. */
#pragma once

#include "symbolize/elf/module.h"
#include "symbolize/names/die_types.h"

typedef struct {
    Dwarf_Die die, type;
    Extent extent;    /* the size is 0 if unknown */
    uint64_t skipped; /* bytes of the variable before this part, if the optimiser split it up */
    bool whole;
} StaticVariable;

/* The writable variable that covers an offset, or NULL. */
const StaticVariable *static_variable_at(Module *module, uint64_t offset);
/* A unit's StaticVariables, function statics included; cached for the run. */
const GArray *static_variables_in(Dwarf_Die *unit);

typedef struct {
    Dwarf_Die die;
    uint64_t bytes; /* of debug info: what it costs to parse */
} StaticUnit;

/* The StaticUnits that mention writable variables. */
const GArray *static_units(Module *module);

/* "ns::total" or "function::total" for a variable's symbol; a guard is named for its variable. */
char *static_symbol_name(const char *symbol);
