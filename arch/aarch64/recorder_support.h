/* The parts of the recorder that C cannot say. They run inside the target.
 * x86_64/recorder_support.h says what each is for.
 *
 * The recorder expects a hooked call's return address in the word under the caller's stack pointer,
 * so every way in starts by pushing a frame record. */
#pragma once

#include "base/address.h"

static inline uint64_t current_thread_handle(void)
{
    uint64_t self;
    __asm__("mrs %0, tpidr_el0" : "=r"(self));
    return self;
}

static inline long raw_syscall(long number, const uint64_t arguments[6])
{
    register uint64_t x0 __asm__("x0") = arguments[0], x1 __asm__("x1") = arguments[1];
    register uint64_t x2 __asm__("x2") = arguments[2], x3 __asm__("x3") = arguments[3];
    register uint64_t x4 __asm__("x4") = arguments[4], x5 __asm__("x5") = arguments[5];
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return (long)x0;
}

/* Compilers for this processor clear and copy large structures by calls, even when freestanding. */
__asm__(".text\n"
        ".globl memset, memcpy; .hidden memset, memcpy\n"
        "memset:\n"
        "  and x1, x1, #255; mov x3, #0x0101010101010101; mul x1, x1, x3; mov x3, x0\n"
        "1: cmp x2, #16; b.lo 2f; stp x1, x1, [x3], #16; sub x2, x2, #16; b 1b\n"
        "2: cbz x2, 3f; strb w1, [x3], #1; sub x2, x2, #1; b 2b\n"
        "3: ret\n"
        "memcpy:\n"
        "  mov x3, x0\n"
        "1: cmp x2, #8; b.lo 2f; ldr x4, [x1], #8; str x4, [x3], #8; sub x2, x2, #8; b 1b\n"
        "2: cbz x2, 3f; ldrb w4, [x1], #1; strb w4, [x3], #1; sub x2, x2, #1; b 2b\n"
        "3: ret\n");

static inline void zero_words(void *memory, uint64_t count)
{
    __builtin_memset(memory, 0, count * sizeof(uint64_t));
    __asm__ volatile("" ::: "memory");
}

/* The recorder counts time in these. yield takes none on most cores, and isb about as long as
 * x86-64's pause. */
static inline void spin_wait(void)
{
    __asm__ volatile("isb" ::: "memory");
}

/* In a function that the glue below has called, or that such a one has left for by a tail call. */
#define CALLER_SP() address_add((Address)__builtin_dwarf_cfa(), 24)
#define CALLER_FP() (((const Address *)__builtin_dwarf_cfa())[2])

/* Where entry_before has put x6. */
enum { SEVENTH_ARGUMENT = -24 };

/* xpaclri comes first, for the same reason as in a stub. */
#define CALL_ENTRY(name)                                                                           \
    ".pushsection .text\n"                                                                         \
    ".balign 16\n"                                                                                 \
    "enter_" name ":\n"                                                                            \
    "  hint #7; stp x29, x30, [sp, #-16]!; str x0, [sp, #-16]!\n"                                  \
    "  bl entry_" name "\n"
#define CALLING_ENTRY_GLUE(name)                                                                   \
    CALL_ENTRY(name)                                                                               \
    "  add sp, sp, #16; ldp x29, x30, [sp], #16; ret\n"                                            \
    ".popsection\n"
/* The frame record has to be popped before the function goes on, so the entry only says where. */
#define QUICK_ENTRY_GLUE(name, stub, displaced)                                                    \
    CALL_ENTRY(name)                                                                               \
    "  mov w16, w0; ldr x0, [sp], #16; ldp x29, x30, [sp], #16\n"                                  \
    "  cbz w16, 1f; b " displaced "\n"                                                             \
    "1: b " stub "\n"                                                                              \
    "original_" name ": mov w0, #1; ret\n"                                                         \
    "slow_" name ": mov w0, #0; ret\n"                                                             \
    ".popsection\n"

/* A hook's stub has pushed a frame record, put the op in w17 and called here. This lays out a Call
 * on the stack. It returns what record_before() gave in x16 and, unless that is 0, in x0. Calls
 * keep neither x16 nor x17, and every other register survives. */
__asm__(".text\n"
        ".balign 16\n"
        "entry_before:\n"
        "  stp x6, x7, [sp, #-16]!; sub sp, sp, #224\n"
        "  stp x0, x1, [sp]; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]\n"
        "  add x16, sp, #248; stp x16, x29, [sp, #48]\n"
        "  stp x17, x19, [sp, #64]; stp x20, x21, [sp, #80]; stp x22, x23, [sp, #96]\n"
        "  stp x24, x25, [sp, #112]; stp x26, x27, [sp, #128]; stp x28, x30, [sp, #144]\n"
        "  stp x8, x9, [sp, #160]; stp x10, x11, [sp, #176]\n"
        "  stp x12, x13, [sp, #192]; stp x14, x15, [sp, #208]\n"
        "  mov x0, sp; bl record_before; mov x16, x0\n"
        "  ldp x0, x1, [sp]; ldp x2, x3, [sp, #16]; ldp x4, x5, [sp, #32]\n"
        "  ldp x8, x9, [sp, #160]; ldp x10, x11, [sp, #176]\n"
        "  ldp x12, x13, [sp, #192]; ldp x14, x15, [sp, #208]\n"
        "  ldr x30, [sp, #152]; add sp, sp, #224; ldp x6, x7, [sp], #16\n"
        "  cbz x16, 1f; mov x0, x16\n"
        "1: ret\n");

__attribute__((visibility("hidden"))) bool call_work(void *first, void *second, uint32_t third,
                                                     const void *work, volatile Address *exit_sp);
__attribute__((visibility("hidden"))) void leave_work(Address exit_sp);
__asm__(".text\n"
        "call_work:\n"
        "  stp x29, x30, [sp, #-96]!; stp x19, x20, [sp, #16]; stp x21, x22, [sp, #32]\n"
        "  stp x23, x24, [sp, #48]; stp x25, x26, [sp, #64]; stp x27, x28, [sp, #80]\n"
        "  mov x16, sp; str x16, [x4]; blr x3; b 1f\n"
        "leave_work:\n"
        "  mov sp, x0; mov w0, #0\n"
        "1: ldp x19, x20, [sp, #16]; ldp x21, x22, [sp, #32]; ldp x23, x24, [sp, #48]\n"
        "  ldp x25, x26, [sp, #64]; ldp x27, x28, [sp, #80]; ldp x29, x30, [sp], #96; ret\n");

typedef struct {
    uint64_t routine, argument;
} ThreadStart;

/* With BTI, only a jump through x16 or x17 may land on the start of a function. */
__attribute__((visibility("hidden"))) void entry_thread_start(void);
__asm__(".text\n"
        "entry_thread_start:\n"
        "  stp x29, x30, [sp, #-16]!; bl record_thread_start; ldp x29, x30, [sp], #16\n"
        "  mov x16, x0; mov x0, x1; br x16\n");
