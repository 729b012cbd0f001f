/* Machine code: moving a function's first instructions elsewhere, and the stubs around them. */
#pragma once

#include "arch/arch.h"
#include "breakpoints/recorder/image_layout.h"

enum {
    TRAP_SIZE = 1,
    JUMP_SIZE = 5,
    TRAP_BYTE = 0xcc,
    MOVED_SIZE = SLOT_SIZE - SLOT_STUB,
    MOVED_INSTRUCTIONS = 64,
};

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
void code_write_jump(uint8_t bytes[JUMP_SIZE], Address at, Address to);
/* Where these bytes jump, or NULL if they are no jump. */
Address code_jump_target(const uint8_t bytes[JUMP_SIZE], Address at);
/* Calls the recorder's entry for this op. The displaced code must follow the stub. */
void code_write_stub(uint8_t bytes[SLOT_STUB], Address at, Op op, Address entry);

/* Steps over a load that faulted, as if it had read 0. Fails for any other instruction. */
bool code_skip_load(const uint8_t *bytes, size_t size, MachineState *machine);

typedef struct {
    bool reads, writes, locked;
    Address address; /* NULL if the instruction overwrote what it was computed from */
    size_t size;
} MemoryUse;

/* What the instruction that ends at `end` bytes into a function does to memory. */
bool code_memory_use(const Function *function, size_t end, const MachineState *after,
                     MemoryUse *use);
