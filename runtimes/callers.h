/* Tells which functions led to a futex wait that no C library made. Names are raw symbols, so a
 * part such as "5Mutex14lock_contended" fits both of Rust's manglings. */
#pragma once

#include "runtimes/futex.h"

/* NULL beyond the last. Frame 0 is that of the function which wanted the wait, and not of
 * syscall(). */
const LiveFrame *caller_at(Futex *futex, int index);
/* The first of them with this in its name, or -1. */
int caller_named(Futex *futex, const char *part);
/* The start of the function that a frame has called, which a tail call may since have taken off
 * the stack. The module is NULL if that is unknown. */
Place caller_callee(const Futex *futex, const LiveFrame *frame);
/* Where a call or jump to this offset ends up, past any stub. */
Place caller_resolve(const Futex *futex, Place target);

/* Whether any instruction of the function around a place passes the test. True as well if they
 * cannot all be read, so false is a proof. */
typedef bool InstructionTest(const Futex *futex, Place function, Extent extent,
                             const InstructionSummary *instruction);
bool caller_may_have(const Futex *futex, Place place, InstructionTest *test);

bool place_is_in_file(Place place, const char *prefix);
