/* What machine code says about stack frames, for where unwind tables or registers are missing. */
#pragma once

#include "symbolize/elf/module.h"
#include "tracee/target.h"

/* A module's code by offset, free of our patches; or, without a module, a target's by address. */
typedef struct {
    Module *module;
    Target *target;
} Code;

/* Follows the code from an instruction to a return, adding up what it takes off the stack. */
bool code_step_rule(Code code, uint64_t from, bool after_call, StepRule *rule);

typedef struct {
    bool found;    /* the function sets up a frame pointer */
    bool exact;    /* else the distance is a lower bound, as after alloca() */
    int64_t bytes; /* from the stack pointer up to the frame pointer */
} FrameSize;

/* Follows a function from its start to one of its instructions. */
FrameSize code_frame_size(Code code, Extent function, uint64_t instruction);

/* Where the instruction that covers a byte starts, found by decoding its function from the top. */
uint64_t code_instruction_start(Code code, Extent function, uint64_t byte);

/* Whether a call ends here. `callee` gets its target, or 0 if the call is indirect. */
bool code_follows_call(Code code, uint64_t at, uint64_t *callee);
/* Whether this is a stub that jumps through a pointer, as in the PLT, and where the pointer is. */
bool code_is_stub(Code code, uint64_t at, uint64_t *pointer);
/* Whether a function has a jump to somewhere outside itself. */
bool code_jumps_out(Code code, Extent function);
/* Whether this is the code that signal handlers return to. */
bool code_is_sigreturn(Code code, uint64_t at);
