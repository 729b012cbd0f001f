/* Machine code: moving a function's first instructions elsewhere, and the stubs around them. */
#pragma once

#include "arch/arch.h"

enum { MOVED_SIZE = 192 - HOOK_STUB_SIZE, MOVED_INSTRUCTIONS = 64 };

typedef struct {
    const uint8_t *bytes;
    size_t size;      /* of the function */
    size_t available; /* readable bytes, padding included */
    Address address;
} Function;

typedef struct {
    uint8_t bytes[MOVED_SIZE];
    size_t size;
    size_t count;
    bool has_call; /* then it holds an address, and is right for this one place only */
    struct {
        uint8_t from, to; /* where an instruction was, and is */
    } offsets[MOVED_INSTRUCTIONS];
} MovedCode;

/* How many leading bytes have to move for `patch_size` of them to be overwritten: more, if the
 * function branches back into them. 0 if the function cannot be patched. */
size_t code_span_to_move(const Function *function, size_t patch_size);
/* Rewrites that span to run at `destination` and then rejoin the function. */
bool code_move(const Function *function, size_t span, Address destination, MovedCode *moved);

bool code_can_reach(Address from, Address to);
/* The bytes are those that a function starts with; some may be left as they are. */
void code_write_jump(uint8_t bytes[JUMP_SIZE], Address at, Address to);
/* It reaches anywhere, and changes no register that a call passes or keeps. */
void code_write_far_jump(uint8_t bytes[FAR_JUMP_SIZE], Address to);
/* Where these bytes jump, or NULL if they are no jump. */
Address code_jump_target(const uint8_t bytes[JUMP_SIZE], Address at);
void code_write_trap(uint8_t bytes[TRAP_SIZE]);
void code_write_nop(uint8_t bytes[TRAP_SIZE]);
/* Calls the recorder's entry with this op, and then runs the displaced code, which must follow. If
 * the call is `wrapped`, the entry is jumped to, and is told where that code is. */
void code_write_stub(uint8_t bytes[HOOK_STUB_SIZE], Address at, uint32_t op, bool wrapped,
                     Address entry);
/* A trap, then code that drops this many bytes from the stack and returns. */
void code_write_return_trap(uint8_t bytes[RETURN_TRAP_SIZE], uint8_t dropped);
