/* The parts of the recorder that C cannot say. They run inside the target. */
#pragma once

#include "base/address.h"

static inline uint64_t current_thread_handle(void)
{
    uint64_t self;
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return self;
}

/* Gives -errno on failure, and leaves errno alone. */
static inline long raw_syscall(long number, uint64_t first, uint64_t second, uint64_t third,
                               uint64_t fourth, uint64_t fifth)
{
    register uint64_t fourth_argument __asm__("r10") = fourth;
    register uint64_t fifth_argument __asm__("r8") = fifth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(fourth_argument),
                       "r"(fifth_argument)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void spin_wait(void)
{
    __builtin_ia32_pause();
}

/* In a function that was jumped to from a hooked function's first instruction. */
#define CALLER_SP() address_add((Address)__builtin_dwarf_cfa(), -8)
#define CALLER_FP() (*(const Address *)__builtin_frame_address(0))

/* A hook's stub has pushed the op and called here. This lays out a Call on the stack and passes it
 * to record_before(). Every register survives. */
__asm__(".text\n"
        "entry_before:\n"
        "  push %rax; push %r8; push %r9; push %r10; push %r11\n"
        "  push %r15; push %r14; push %r13; push %r12; push %rbx\n"
        "  push 88(%rsp); push %rbp\n"
        "  lea 112(%rsp), %rax; push %rax\n"
        "  push %rcx; push %rdx; push %rsi; push %rdi\n"
        "  mov %rsp, %rdi; mov %rsp, %rbx; and $-16, %rsp\n"
        "  call record_before\n"
        "  mov %rbx, %rsp\n"
        "  pop %rdi; pop %rsi; pop %rdx; pop %rcx; add $24, %rsp\n"
        "  pop %rbx; add $32, %rsp\n"
        "  pop %r11; pop %r10; pop %r9; pop %r8; pop %rax\n"
        "  ret\n");
