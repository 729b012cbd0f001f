/* How System V code passes addresses to calls, and which registers outlast them. */
#pragma once

#include "arch/arch.h"

#include <stddef.h>

static inline bool register_survives_calls(DwarfRegister which)
{
    return which == DWARF_RBX || which == DWARF_FP || which == DWARF_SP ||
           (which >= DWARF_R12 && which <= DWARF_R15);
}

/* Whether code that lies at `start` puts exactly this address in a register. */
bool code_loads_address(const uint8_t *code, size_t size, uint64_t start, uint64_t address);
