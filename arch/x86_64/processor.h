/* The constants and types of x86-64 that portable code needs. Include it through arch/arch.h. */
#pragma once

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
} DwarfRegister;

typedef struct user_regs_struct MachineState;

enum {
    PAGE_BYTES = 4096,
    TRAP_SIZE = 1, /* the pc is this far past a trap that has been hit */
    JUMP_SIZE = 5,
    FAR_JUMP_SIZE = 14,
    LONGEST_INSTRUCTION = 15,
    HOOK_STUB_SIZE = 17,
    SYSCALL_STUB_SIZE = 32,
    SYSCALL_STUB_SAVES = 10, /* words that the stub takes back from the stack */
    STACK_RED_ZONE = 128,
};

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
/* The end of the addresses that a program gets without asking for more. */
#define USER_ADDRESS_END 0x7ffffffff000ULL
