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
static inline long raw_syscall(long number, const uint64_t arguments[6])
{
    register uint64_t fourth __asm__("r10") = arguments[3];
    register uint64_t fifth __asm__("r8") = arguments[4];
    register uint64_t sixth __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void zero_words(void *memory, uint64_t count)
{
    __asm__ volatile("rep stosq" : "+D"(memory), "+c"(count) : "a"(0ULL) : "memory");
}

static inline void spin_wait(void)
{
    __builtin_ia32_pause();
}

/* In a function that was jumped to from a hooked function's first instruction. */
#define CALLER_SP() address_add((Address)__builtin_dwarf_cfa(), -8)
#define CALLER_FP() (*(const Address *)__builtin_frame_address(0))

/* From the slot of a hooked call's return address to its seventh argument. */
enum { SEVENTH_ARGUMENT = 8 };

/* These give the assembly that joins an entry in C to the patch and the slot. The patch jumps to
 * enter_NAME. A quick entry leaves through slow_NAME or original_NAME; a calling entry calls the
 * displaced code and returns. */
#define QUICK_ENTRY_GLUE(name, stub, displaced)                                                    \
    CALLING_ENTRY_GLUE(name) ".set slow_" name ", " stub "\n.set original_" name ", " displaced "\n"
#define CALLING_ENTRY_GLUE(name) ".set enter_" name ", entry_" name "\n"

/* A hook's stub has pushed the op and called here. This lays out a Call on the stack and passes it
 * to record_before(), which may change the arguments, or give a result in place of the function's.
 * Every other register survives. */
__asm__(".text\n"
        "entry_before:\n"
        "  push %rax; push %r10; push %r11\n"
        "  push %r15; push %r14; push %r13; push %r12; push %rbx\n"
        "  push 72(%rsp); push %rbp\n"
        "  lea 96(%rsp), %rax; push %rax\n"
        "  push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
        "  mov %rsp, %rdi; mov %rsp, %rbx; and $-16, %rsp\n"
        "  call record_before\n"
        "  mov %rbx, %rsp\n"
        "  pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9; add $24, %rsp\n"
        "  pop %rbx; add $32, %rsp\n"
        "  pop %r11; pop %r10\n"
        "  test %rax, %rax; jnz 1f\n"
        "  pop %rax; ret\n"
        "1: add $24, %rsp; ret\n");

/* Calls `work` with the first three arguments, having stored in `exit_sp` a stack pointer with
 * which leave_work() ends it, wherever it has got to. The result is then false. */
__attribute__((visibility("hidden"))) bool call_work(void *first, void *second, uint32_t third,
                                                     const void *work, volatile Address *exit_sp);
__attribute__((visibility("hidden"))) void leave_work(Address exit_sp);
__asm__(".text\n"
        "call_work:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; push %rax\n"
        "  mov %rsp, (%r8); call *%rcx; jmp 1f\n"
        "leave_work:\n"
        "  mov %rdi, %rsp; xor %eax, %eax\n"
        "1: pop %rcx; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n");

typedef struct {
    uint64_t routine, argument;
} ThreadStart;

/* A new thread starts here, and jumps to what record_thread_start() gives. So it keeps no frame of
 * ours, and is cancelled and debugged as it is natively. */
__attribute__((visibility("hidden"))) void entry_thread_start(void);
__asm__(".text\n"
        "entry_thread_start:\n"
        "  push %rax; call record_thread_start; pop %rcx\n"
        "  mov %rdx, %rdi; jmp *%rax\n");
