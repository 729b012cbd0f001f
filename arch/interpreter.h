/* The interpreter behind busy_loop.h. Each processor supplies the few integer instructions that
 * waiting loops are made of. Any other one, or a change to memory outside the stack, means that the
 * thread is at work. */
#pragma once

#include "arch/busy_loop.h"

enum { STACK_BYTES = 2048 };

/* For a register that the unwinder could not recover. It is no valid address. */
static const uint64_t UNKNOWN = 0xdead5a5a5a5a5a5a;

typedef struct {
    uint64_t general[DWARF_REGISTERS]; /* the pc is past the instruction that is being run */
    uint8_t stack[STACK_BYTES];
} LoopState;

typedef struct {
    const LoopReader *reader;
    LoopState now;
    uint64_t stack_start;
    bool zero, sign, overflow;
    bool carry; /* after a subtraction, whether it borrowed */
    bool ended, slept, relaxed;
    uint64_t watched; /* the last word that it read outside its stack */
    BusyLoop failed;
    int failures;
} Interpreter;

/* The processor's part. */
void interpreter_take_flags(Interpreter *run, uint32_t flags);
void interpreter_step(Interpreter *run);

static inline uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

static inline uint64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits < 64 && value >> (bits - 1) & 1 ? value | ~0ULL << bits : value;
}

/* NULL unless the address is in the copy of the stack. */
uint8_t *interpreter_on_stack(Interpreter *run, uint64_t address);
uint64_t interpreter_load(Interpreter *run, uint64_t address, unsigned bits);
void interpreter_store(Interpreter *run, uint64_t address, unsigned bits, uint64_t value);
/* An atomic store over `old`. One that leaves a taken word as it was has failed to get a lock. */
void interpreter_exchange(Interpreter *run, uint64_t address, unsigned bits, uint64_t old,
                          uint64_t stored);
void interpreter_note_failure(Interpreter *run, LoopKind kind, uint64_t word);

/* These set the flags, and return the result. */
uint64_t interpreter_test(Interpreter *run, uint64_t result, unsigned bits);
uint64_t interpreter_add(Interpreter *run, uint64_t a, uint64_t b, unsigned bits);
uint64_t interpreter_subtract(Interpreter *run, uint64_t a, uint64_t b, unsigned bits);

/* Follows a call or a jump. If the callee is not to be followed, this sets its result and returns
 * true, and the caller returns from it. */
bool interpreter_transfer(Interpreter *run, uint64_t target);
