/* This header says how the processor's ABI marks ELF files and lays out calls and signals. */
#pragma once

#include "arch/arch.h"

extern const uint16_t abi_elf_machine;
extern const char abi_processor_name[];
/* Where a function's return address lies, relative to its CFA. */
extern const int64_t abi_return_address_offset;

/* How far above the stack pointer the kernel has saved a register, once a handler has returned. */
uint64_t abi_signal_context_offset(DwarfRegister which);

/* The registers that a function gives back as it found them, in the form of Registers.known. */
static inline uint32_t abi_callee_saved(void)
{
    uint32_t saved = 1U << DWARF_FP;
    for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
        saved |= 1U << preserved_registers[i];
    return saved;
}
