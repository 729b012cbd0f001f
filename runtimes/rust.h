/* What the decoders of Rust's standard library and of parking_lot share. */
#pragma once

#include "runtimes/callers.h"

/* Whether the mutex's slow path, which is in the given frame, was certainly not called to end a
 * condition wait. `starts_wait` finds such a wait where it has been inlined. */
bool rust_is_outside_condition_wait(Futex *futex, int slow_frame, const char *slow_path,
                                    InstructionTest *starts_wait);
