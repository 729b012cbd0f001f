/* How System V code passes addresses to calls, and which registers outlast them. */
#pragma once

#include "tracee/registers_x86_64.h"

#include <string.h>

static inline bool register_survives_calls(DwarfRegister which)
{
    return which == DWARF_RBX || which == DWARF_FP || which == DWARF_SP ||
           (which >= DWARF_R12 && which <= DWARF_R15);
}

/* Whether code that lies at `start` has a `lea` or `mov` of exactly this address. Four bytes must
 * match behind the opcode, so there is no need to find where instructions begin. */
static inline bool code_loads_address(const uint8_t *code, size_t size, uint64_t start,
                                      uint64_t address)
{
    enum { LEA = 0x8d, OPERAND_MASK = 0xc7, RIP_RELATIVE = 5, REGISTER_MASK = 7, MOV = 0xb8 };
    int32_t operand;
    for (size_t i = 1; i + sizeof operand <= size; i++) {
        memcpy(&operand, code + i, sizeof operand);
        const bool lea =
            i > 1 && code[i - 2] == LEA && (code[i - 1] & OPERAND_MASK) == RIP_RELATIVE;
        if (lea ? start + i + sizeof operand + (uint64_t)(int64_t)operand == address
                : (code[i - 1] & ~REGISTER_MASK) == MOV && (uint32_t)operand == address)
            return true;
    }
    return false;
}
