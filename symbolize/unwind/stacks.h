/* Call stacks are interned here, as modules and offsets, and named on demand. One that passes
 * through code that no process has loaded any more lasts only while collections mark it (see
 * symbolize/collect.h). Its id then reads as NO_STACK. */
#pragma once

#include "base/locks.h"
#include "base/trace.h"
#include "symbolize/elf/layout.h"

/* Each place lies inside its call instruction. An empty stack is NO_STACK. */
StackId stack_intern(const Place *places, size_t count);
/* None if the stack has outlived its modules. */
const Place *stack_places(StackId stack, size_t *count);

/* The frames up to the first one outside library code, plus two callers. Loads no debug info. */
StackId stack_call_site(StackId id);

/* Functions, files, lines and inlined frames; NULL for NO_STACK. This loads debug info and may ask
 * debuginfod, so never call it while a target is stopped. */
const Trace *stack_trace(StackId id);

/* Where an address lay in one of the stack's modules, if that has since been unloaded from this
 * layout. Otherwise the same as layout_locate(). */
Place stack_locate(StackId stack, Layout *layout, Address address);

bool stack_exists(StackId stack);
/* Keeps the stack and its modules for the rest of the run. */
void stack_keep(StackId id);
/* These tell the collection that is under way what is in use. */
void stack_mark(StackId id);
void stacks_mark_all(void);

/* The steps of a collection, for symbolize/collect.c. The first gives MODULE_IN_STACKS to the
 * modules of marked stacks, and returns the count of stacks and of calls to stack_mark(). The
 * second leaves no stack with a module that goes, and clears the marks. */
size_t stacks_claim_modules(void);
void stacks_sweep(void);

/* Searched before /usr/lib/debug for separate debug files. NULL-terminated, and not copied. */
void stack_set_debug_folders(const char *const *folders);
