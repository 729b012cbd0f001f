/* A step goes from a frame to its caller's registers. Each way of stepping fails if it cannot. */
#pragma once

#include "arch/abi.h"
#include "symbolize/unwind/go_table.h"
#include "symbolize/unwind/unwind.h"
#include "symbolize/unwind/unwind_tables.h"
#include "tracee/page_cache.h"

typedef struct {
    Layout *layout;
    PageCache memory;
} Unwinder;

/* By the unwind tables, through libunwind-ptrace: for a live thread whose registers are known. */
bool step_by_libunwind(Unwinder *unwinder, const LiveFrame *frame, Registers *caller);
/* By the unwind tables, as libdw reads them. */
bool step_by_row(Unwinder *unwinder, const LiveFrame *frame, const UnwindRow *row,
                 Registers *caller);
/* By Go's own table. It fails where the stack begins. */
bool step_by_go_table(Unwinder *unwinder, const LiveFrame *frame, const GoFunction *function,
                      Registers *caller);
/* Out of a signal handler, by the context that the kernel saved. */
bool step_by_signal_context(Unwinder *unwinder, const LiveFrame *frame, Registers *caller);
/* By reading the function's code up to its return. */
bool step_by_code(Unwinder *unwinder, LiveFrame *frame, Registers *caller);
/* By searching the stack for a return address that could have led here. */
bool step_by_search(Unwinder *unwinder, const LiveFrame *frame, Registers *caller);

/* Works out an unknown frame pointer from the function's code, if its frame has a fixed size. */
void recover_frame_pointer(Unwinder *unwinder, LiveFrame *frame);
/* Works out an unknown link register, for a function that has not saved it, from the code and the
 * stack. If its caller calls it from several places, this gives the first. */
void recover_link_register(Unwinder *unwinder, LiveFrame *frame);
