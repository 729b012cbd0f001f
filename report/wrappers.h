/* Sees through the program's own lock wrappers, to the code that asked for the lock. */
#pragma once

#include "report/outline.h"

/* Fills the outline's `wrapper_lines`, `nesting_lines` and `stack_uses`. */
void wrappers_find(Outline *outline);

/* The trace from the wrappers' caller outwards; all of it if there is none. Accepts NULL. */
Trace wrappers_skip(const Outline *outline, const Trace *trace);
/* The same, going only by what the JSON format has always stored: no machine code. */
Trace wrappers_skip_portably(const Outline *outline, const Trace *trace);

/* Whether the finding or its name shows that this is a wrapper. */
bool frame_is_wrapper(const Outline *outline, const Frame *frame);
