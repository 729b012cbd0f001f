/* A thread's registers in DWARF numbering. /proc gives only some of them. */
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
} DwarfRegister;

typedef struct {
    uint64_t value[DWARF_REGISTERS];
    uint32_t known; /* one bit for each register */
} Registers;

typedef struct user_regs_struct MachineState;

enum { USER_CODE_SEGMENT = 0x33 }; /* of 64-bit code */

static inline void registers_set(Registers *registers, DwarfRegister which, uint64_t value)
{
    registers->value[which] = value;
    registers->known |= 1U << which;
}

static inline bool registers_know(const Registers *registers, DwarfRegister which)
{
    return registers->known >> which & 1;
}

static inline Registers registers_from_machine(const MachineState *m)
{
    return (Registers){{m->rax, m->rdx, m->rcx, m->rbx, m->rsi, m->rdi, m->rbp, m->rsp, m->r8,
                        m->r9, m->r10, m->r11, m->r12, m->r13, m->r14, m->r15, m->rip},
                       (1U << DWARF_REGISTERS) - 1};
}
