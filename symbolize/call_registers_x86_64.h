/* What the System V calling convention promises about registers. */
#pragma once

#include "tracee/registers_x86_64.h"

static inline bool register_survives_calls(DwarfRegister which)
{
    return which == DWARF_RBX || which == DWARF_FP || which == DWARF_SP ||
           (which >= DWARF_R12 && which <= DWARF_R15);
}
