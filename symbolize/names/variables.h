/* This finds a global or static variable, member or element by the name that a user typed. */
#pragma once

#include "base/error.h"
#include "symbolize/elf/layout.h"

typedef struct {
    Place place;
    uint64_t size;
    bool atomic; /* _Atomic or std::atomic */
} Variable;

/* Takes `total`, `stats.count`, `slots[3].n`, `ns::total`, `file.c:total` or `function::total`.
 * The program's own definition wins over a library's. Refuses an unknown name, an ambiguous one
 * (listing the candidates in a form that it accepts) and a thread-local. */
Error *variable_find(Layout *layout, const char *expression, Variable *variable);
