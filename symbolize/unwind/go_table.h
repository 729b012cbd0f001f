/* Reads the table of functions that the Go runtime keeps for its own tracebacks (the pclntab, as
 * of Go 1.18). Stripping leaves it in place. */
#pragma once

#include "base/trace.h"
#include "symbolize/elf/module.h"

typedef struct {
    const char *name;    /* it lasts as long as the module */
    bool is_outermost;   /* a stack begins here, or the function switches to another */
    uint32_t frame_size; /* how far the stack pointer has moved since the function's entry */
} GoFunction;

/* False outside Go code. */
bool go_function_at(Place place, GoFunction *function);

/* Names a Go frame that has no symbol, and marks the runtime's frames as library code. */
void go_describe_frame(Place place, Frame *frame);
