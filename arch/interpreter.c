#include "arch/interpreter.h"

#include <string.h>

enum {
    MOST_STEPS = 2000,
    SETTLED_STEP = 500, /* by now it has left whatever it was finishing */
    FAILURES = 3,
    STACK_BELOW = 1024,
};

bool busy_loop_is_unknown(Address address)
{
    return address_value(address) >> 40 == UNKNOWN >> 40;
}

uint8_t *interpreter_on_stack(Interpreter *run, uint64_t address)
{
    const uint64_t offset = address - run->stack_start;
    return offset <= STACK_BYTES - sizeof(uint64_t) ? run->now.stack + offset : NULL;
}

uint64_t interpreter_load(Interpreter *run, uint64_t address, unsigned bits)
{
    const size_t size = bits / 8;
    const uint8_t *local = interpreter_on_stack(run, address);
    uint64_t value = 0;
    if (size > sizeof value)
        run->ended = true;
    else if (local)
        memcpy(&value, local, size);
    else if (busy_loop_is_unknown(address_of(address)))
        value = low_bits(UNKNOWN, bits);
    else
        run->ended |= run->reader->read(run->reader->context, address_of(run->watched = address),
                                        &value, size) != size;
    return value;
}

void interpreter_store(Interpreter *run, uint64_t address, unsigned bits, uint64_t value)
{
    uint8_t *local = interpreter_on_stack(run, address);
    if (local && bits <= 64)
        memcpy(local, &value, bits / 8);
    else if (!busy_loop_is_unknown(address_of(address)))
        run->ended |= interpreter_load(run, address, bits) != low_bits(value, bits);
}

void interpreter_note_failure(Interpreter *run, LoopKind kind, uint64_t word)
{
    const bool same = run->failed.word == address_of(word);
    run->failures = same ? run->failures + 1 : 1;
    run->failed = (BusyLoop){kind, address_of(word)};
}

void interpreter_exchange(Interpreter *run, uint64_t address, unsigned bits, uint64_t old,
                          uint64_t stored)
{
    if (old && stored == old)
        interpreter_note_failure(run, LOOP_EXCHANGES, address);
    else
        interpreter_store(run, address, bits, stored);
}

uint64_t interpreter_test(Interpreter *run, uint64_t result, unsigned bits)
{
    run->zero = low_bits(result, bits) == 0;
    run->sign = result >> (bits - 1) & 1;
    run->carry = run->overflow = false;
    return result;
}

uint64_t interpreter_subtract(Interpreter *run, uint64_t a, uint64_t b, unsigned bits)
{
    const uint64_t result = interpreter_test(run, a - b, bits);
    run->carry = low_bits(a, bits) < low_bits(b, bits);
    run->overflow = ((a ^ b) & (a ^ result)) >> (bits - 1) & 1;
    return result;
}

uint64_t interpreter_add(Interpreter *run, uint64_t a, uint64_t b, unsigned bits)
{
    const uint64_t result = interpreter_test(run, a + b, bits);
    run->carry = low_bits(result, bits) < low_bits(a, bits);
    run->overflow = (~(a ^ b) & (a ^ result)) >> (bits - 1) & 1;
    return result;
}

bool interpreter_transfer(Interpreter *run, uint64_t target)
{
    int result = 0;
    const uint64_t argument = run->now.general[DWARF_ARGUMENT];
    const Callee callee =
        run->reader->judge(run->reader->context, address_of(target), address_of(argument), &result);
    run->now.general[DWARF_PC] = target;
    if (callee == CALLEE_OWN)
        return false;
    run->ended |= callee == CALLEE_UNKNOWN;
    run->slept |= callee == CALLEE_SLEEP;
    run->relaxed |= callee == CALLEE_YIELD;
    if (callee == CALLEE_FAILED_TRY)
        interpreter_note_failure(run, LOOP_TRIES, argument);
    run->now.general[DWARF_RESULT] = (uint32_t)result;
    return true;
}

BusyLoop busy_loop_find(const LoopReader *reader, const Registers *registers, const int *result)
{
    Interpreter run = {reader, .stack_start = registers->value[DWARF_SP] - STACK_BELOW};
    interpreter_take_flags(&run, registers->flags);
    for (DwarfRegister i = 0; i < DWARF_REGISTERS; i++)
        run.now.general[i] = registers_know(registers, i) ? registers->value[i] : UNKNOWN;
    if (result)
        run.now.general[DWARF_RESULT] = (uint32_t)*result;
    reader->read(reader->context, address_of(run.stack_start), run.now.stack, STACK_BYTES);
    LoopState settled = run.now;
    bool repeats = false;
    for (int steps = 1; steps <= MOST_STEPS && !run.ended && !repeats; steps++) {
        interpreter_step(&run);
        if (run.failures >= FAILURES && !run.ended)
            return run.failed;
        repeats = steps > SETTLED_STEP && memcmp(&settled, &run.now, sizeof settled) == 0;
        if (steps == SETTLED_STEP)
            settled = run.now;
    }
    /* A loop that counts its rounds never repeats, but says that it waits by pausing. */
    const bool watches = !run.ended && !run.slept && run.watched && (repeats || run.relaxed);
    return watches ? (BusyLoop){LOOP_WATCHES, address_of(run.watched)} : (BusyLoop){0};
}
