/* The constants and types of aarch64 that portable code needs. Include it through arch/arch.h.
 * x86_64/processor.h says what they mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DWARF_X0,
    DWARF_X19 = 19,
    DWARF_FP = 29,
    DWARF_RETURN, /* the link register */
    DWARF_SP,
    DWARF_PC,
    DWARF_REGISTERS,
    DWARF_ARGUMENT = DWARF_X0,
    DWARF_RESULT = DWARF_X0,
} DwarfRegister;

typedef struct {
    uint64_t x[DWARF_SP], sp, pc, pstate; /* as in NT_PRSTATUS */
    uint64_t thread_pointer;
    /* The kernel's view of a system call, in which the result has yet to replace x0. */
    uint64_t first_argument;
    bool is_in_syscall;
    bool is_32_bit;
} MachineState;

enum {
    PAGE_BYTES = 4096,
    LARGEST_PAGE_BYTES = 65536,
    PRESERVED_REGISTERS = 10,
    TRAP_SIZE = 4,
    PC_PAST_TRAP = 0,
    RETURN_TRAP_SIZE = 16,
    JUMP_SIZE = 8, /* one instruction, after any that indirect calls must land on */
    FAR_JUMP_SIZE = 16,
    HOOK_STUB_SIZE = 32,
    SYSCALL_STUB_SIZE = 72,
    SYSCALL_STUB_SAVES = 8,
    STACK_RED_ZONE = 0,
    RETURN_ADDRESS_REACH = 512,
    RESTARTS_BEFORE_STOP = true,
};

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define NATIVE_PROGRAM "an aarch64 program"
#define TRAP_SIGNAL_CODE TRAP_BRKPT

/* Calls that aarch64 lacks get numbers that no thread is ever in. */
#define SYS_open 0xff00
#define SYS_creat 0xff01
#define SYS_poll 0xff02
#define SYS_select 0xff03
#define SYS_pause 0xff04
#define SYS_epoll_wait 0xff05
#define SYS_fork 0xff06
#define SYS_vfork 0xff07
#define SYS_alarm 0xff08

/* xpaclri knows how wide this kernel's addresses are, and does nothing without pointer
 * authentication. The mask is for a core from a processor that has it. */
static inline uint64_t code_address(uint64_t word)
{
    register uint64_t link __asm__("x30") = word;
    __asm__("hint #7" : "+r"(link));
    return link & ((1ULL << 48) - 1);
}
