/* Finds the program's own lock wrappers in a stack, so that a report can blame their caller. */
#pragma once

#include "report/view.h"

/* Fills the view's `wrapper_lines`, `nesting_lines` and `stack_uses`. */
void wrappers_find(FindingView *view);

/* The trace from the wrappers' caller outwards; all of it if there is none. Accepts NULL. */
Trace wrappers_skip(const FindingView *view, const Trace *trace);
/* The same, going only by what the JSON format has always stored: no machine code. */
Trace wrappers_skip_without_code(const FindingView *view, const Trace *trace);

/* Whether the finding or its name shows that this is a wrapper. */
bool frame_is_wrapper(const FindingView *view, const Frame *frame);
