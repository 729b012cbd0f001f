/* This header says how the processor's ABI marks ELF files and lays out calls and signals. */
#pragma once

#include "arch/arch.h"

extern const uint16_t abi_elf_machine;
extern const char abi_processor_name[];
/* Where a call puts the return address, relative to the callee's CFA; 0 with a link register. */
extern const int64_t abi_return_address_offset;

/* The end of the addresses that a program gets without asking for more. */
uint64_t abi_user_address_end(void);

/* How far above the stack pointer the kernel has saved a register, once a handler has returned. */
uint64_t abi_signal_context_offset(DwarfRegister which);

/* The registers that a function gives back as it found them, in the form of Registers.known. */
static inline RegisterSet abi_callee_saved(void)
{
    RegisterSet saved = register_bit(DWARF_FP);
    for (size_t i = 0; i < PRESERVED_REGISTERS; i++)
        saved |= register_bit(preserved_registers[i]);
    return saved;
}
