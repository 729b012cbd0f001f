/* Call stacks are interned here for the run, as modules and offsets, and named on demand. */
#pragma once

#include "base/locks.h"
#include "base/trace.h"
#include "symbolize/elf/module.h"

/* Each place lies inside its call instruction. An empty stack is NO_STACK. */
StackId stack_intern(const Place *places, size_t count);
const Place *stack_places(StackId stack, size_t *count);

/* The frames up to the first one outside library code, plus two callers. Loads no debug info. */
StackId stack_call_site(StackId stack);

/* Functions, files, lines and inlined frames; NULL for NO_STACK. This loads debug info and may ask
 * debuginfod, so never call it while a target is stopped. */
const Trace *stack_trace(StackId stack);

/* Searched before /usr/lib/debug for separate debug files. NULL-terminated, and not copied. */
void stack_set_debug_folders(const char *const *folders);
