/* The constants and types of x86-64 that portable code needs. Include it through arch/arch.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

typedef enum {
    DWARF_RAX,
    DWARF_RDX,
    DWARF_RCX,
    DWARF_RBX,
    DWARF_RSI,
    DWARF_RDI,
    DWARF_FP,
    DWARF_SP,
    DWARF_R8,
    DWARF_R9,
    DWARF_R10,
    DWARF_R11,
    DWARF_R12,
    DWARF_R13,
    DWARF_R14,
    DWARF_R15,
    DWARF_PC,
    DWARF_REGISTERS,
    DWARF_RETURN = DWARF_PC,    /* the column of the return address in unwind tables */
    DWARF_ARGUMENT = DWARF_RDI, /* the first */
    DWARF_RESULT = DWARF_RAX,
} DwarfRegister;

typedef struct user_regs_struct MachineState;

enum {
    PAGE_BYTES = 4096, /* the smallest that a kernel can have */
    LARGEST_PAGE_BYTES = 4096,
    PRESERVED_REGISTERS = 5,
    TRAP_SIZE = 1,
    PC_PAST_TRAP = 1, /* once the trap has been hit */
    RETURN_TRAP_SIZE = 6,
    JUMP_SIZE = 5,
    FAR_JUMP_SIZE = 14,
    LONGEST_INSTRUCTION = 15,
    HOOK_STUB_SIZE = 17,
    SYSCALL_STUB_SIZE = 32,
    SYSCALL_STUB_SAVES = 10, /* words that the stub takes back from the stack */
    STACK_RED_ZONE = 128,
    /* How far under its slot a function of libc may move its return address. */
    RETURN_ADDRESS_REACH = 0,
    /* Whether the kernel sets an interrupted call up to restart before a tracer sees the thread. */
    RESTARTS_BEFORE_STOP = false,
};

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define NATIVE_PROGRAM "an x86-64 program"
#define TRAP_SIGNAL_CODE SI_KERNEL

/* The address in a saved return address, without any signature. */
static inline uint64_t code_address(uint64_t word)
{
    return word;
}
