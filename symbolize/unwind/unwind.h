/* The unwinder lists the stack frames of a thread that is stopped, asleep or dumped. */
#pragma once

#include "arch/arch.h"
#include "base/locks.h"
#include "symbolize/elf/layout.h"

enum { UNWIND_DEPTH = 128 };

typedef struct {
    Address pc;  /* inside the current instruction: a return address less one */
    Place place; /* of that pc */
    Address cfa; /* NULL if unknown */
    Registers registers;
    bool scanned; /* found by searching the stack, here or further in; registers are unreliable */
} LiveFrame;

/* Up to `depth` LiveFrames, innermost first. It needs only the stack pointer and pc, calls no
 * ptrace request that needs a stop, and uses no debuginfod. Where unwind tables give out (musl,
 * injected or generated code, an unknown frame pointer) it searches the stack for the next return
 * address. The array holds references to its modules. */
GArray *unwind(Layout *layout, const Registers *registers, size_t depth);

/* Where the return address of a frame that has a CFA lies; NULL if it is not known to be saved. */
Address unwind_return_slot(const LiveFrame *frame);
/* Whether code here may have its return address only in a register, which /proc does not give. */
bool unwind_needs_link_register(Place place);

/* Interns the frames that lie in a module. */
StackId unwind_intern(const GArray *frames);
