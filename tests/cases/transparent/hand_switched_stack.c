/* Locks are taken at the very top of a coroutine's stack. The code that switched to it has unwind
 * rules for the stack that it left, so they lead into the unreadable page above.
 * Expected: no deadlock detected
 * Variants: unmapped protected
 */
#include "../case.h"

/* The largest page of any processor. */
enum { PAGE = 65536, STACK_BYTES = PAGE, ROUNDS = 100 };

typedef int LockCall(pthread_mutex_t *lock);
typedef void Switch(pthread_mutex_t *lock, LockCall *call, char *top);

/* The rules of one find its caller from the stack pointer, and of the other from the frame
 * pointer. */
Switch call_on_stack, call_on_stack_with_frame;
#ifdef __aarch64__
__asm__(".pushsection .text\n"
        "call_on_stack: .cfi_startproc; hint #34\n"
        "    stp x19, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8\n"
        "    mov x19, sp; mov sp, x2\n"
        "    blr x1\n"
        "    mov sp, x19; ldp x19, x30, [sp], #16; ret\n"
        "    .cfi_endproc\n"
        "call_on_stack_with_frame: .cfi_startproc; hint #34\n"
        "    stp x29, x30, [sp, #-16]!; str x19, [sp, #-16]!\n"
        "    .cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
        "    mov x19, sp; mov sp, x2; mov x29, x2\n"
        "    blr x1\n"
        "    mov sp, x19; ldr x19, [sp], #16; ldp x29, x30, [sp], #16; ret\n"
        "    .cfi_endproc\n"
        ".popsection");
#else
__asm__(".pushsection .text\n"
        "call_on_stack: .cfi_startproc\n"
        "    push %rbx; .cfi_def_cfa_offset 16\n"
        "    mov %rsp, %rbx; mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    mov %rbx, %rsp; pop %rbx; ret\n"
        "    .cfi_endproc\n"
        "call_on_stack_with_frame: .cfi_startproc\n"
        "    push %rbp; push %rbx; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbx; mov %rdx, %rsp; mov %rdx, %rbp\n"
        "    call *%rsi\n"
        "    mov %rbx, %rsp; pop %rbx; pop %rbp; ret\n"
        "    .cfi_endproc\n"
        ".popsection");
#endif

static pthread_mutex_t outer, locks[ROUNDS];
static char *top;

static int nest_under_outer(pthread_mutex_t *inner)
{
    nest(&outer, inner);
    return 0;
}

static void lock_through(Switch *call_on)
{
    for (int round = 0; round < ROUNDS; round++) {
        call_on(&outer, pthread_mutex_lock, top);
        call_on(&locks[round], pthread_mutex_lock, top);
        call_on(&locks[round], pthread_mutex_unlock, top);
        call_on(&outer, pthread_mutex_unlock, top);
        call_on(&locks[round], nest_under_outer, top);
    }
}

static void run_coroutines(void)
{
    block_faults();
    lock_through(call_on_stack);
    lock_through(call_on_stack_with_frame);
    CHECK(faults_are_still_blocked());
}

int main(int argc, char **argv)
{
    (void)argc;
    char *stack = mmap(NULL, STACK_BYTES + 2 * PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stack != MAP_FAILED);
    top = stack + STACK_BYTES;
    CHECK((variant_is(argv, "unmapped") ? munmap(top, PAGE) : mprotect(top, PAGE, PROT_NONE)) == 0);
    run_coroutines();
    finish(start(run_coroutines));
}
