/* A thread's call and registers, then words to put in its lock objects and on its stack. */
#include "runtimes/wait.h"
#include "tests/fuzz/fake_target.h"
#include "tests/fuzz/targets.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum { STACK_OFFSET = 512 };

static MachineState read_machine(Input *input)
{
    static const int numbers[] = {SYS_futex, SYS_futex, SYS_futex,           SYS_futex,
                                  SYS_futex, SYS_futex, SYS_restart_syscall, SYS_wait4};
    static const int commands[] = {FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI};
    MachineState machine = {.rax = (uint64_t)-EINTR, .rsp = FAKE_DATA + STACK_OFFSET};
    machine.orig_rax =
        input_below(input, 16) ? (uint64_t)INPUT_PICK(input, numbers) : input_number(input, 2);
    machine.rdi =
        input_below(input, 16) ? FAKE_DATA + 4 * input_below(input, 256) : input_number(input, 8);
    machine.rsi = INPUT_PICK(input, commands);
    machine.rsi |= input_below(input, 2) ? FUTEX_PRIVATE_FLAG : 0;
    machine.rdx = fake_word(input);
    machine.r10 = input_below(input, 4) == 1;
    machine.rip = input_below(input, 4) ? fake_code_address(input) : fake_word(input);
    machine.rbx = fake_word(input);
    machine.rbp = fake_word(input);
    return machine;
}

static void fill_memory(Input *input, uint8_t data[FAKE_DATA_SIZE])
{
    while (input->left > 0) {
        const unsigned offset = 4 * input_below(input, 256);
        const uint64_t word = fake_word(input);
        memcpy(data + offset, &word, word > UINT32_MAX ? 8 : 4);
    }
}

static Outcomes check(const Wait *wait)
{
    g_assert_true(wait->kind < OBJECT_VARIABLE && wait->mode <= MODE_WRITE);
    g_assert_true(wait->owner >= 0 && wait->child >= 0);
    g_assert_cmpuint(wait->barrier.arrived, <=, wait->barrier.capacity);
    return OUTCOME(wait->kind);
}

static Outcomes run(Input *input)
{
    static const char *const libraries[] = {"/lib/libc.so.6", "/lib/libc.so.6",
                                            "/lib/ld-musl-x86_64.so.1", "/lib/libother.so"};
    uint8_t data[FAKE_DATA_SIZE] = {0};
    g_autoptr(Target) target = fake_target_new(data, INPUT_PICK(input, libraries));
    g_autoptr(Layout) layout = layout_new(target);
    const bool has_machine = input_below(input, 2);
    const MachineState machine = read_machine(input);
    fill_memory(input, data);
    const ProcCall call = proc_call_from_machine(&machine);
    const Wait wait = wait_decode(layout, FAKE_PID, &call, has_machine ? &machine : NULL);
    const Wait spin = wait_on_spinlock(layout, &machine);
    g_assert_true(call.number != SYS_futex || (wait.kind != OBJECT_NONE && wait.in_futex));
    g_assert_false(has_machine && wait.needs_machine);
    return check(&wait) | check(&spin);
}

static void add_seeds(GPtrArray *seeds)
{
    seed_noise(seeds, 100, 800);
}

const FuzzTarget fuzz_waits = {
    .name = "waits",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(OBJECT_MUTEX) | OUTCOME(OBJECT_RWLOCK) | OUTCOME(OBJECT_ONCE) |
                OUTCOME(OBJECT_CONDVAR) | OUTCOME(OBJECT_BARRIER) | OUTCOME(OBJECT_SEMAPHORE) |
                OUTCOME(OBJECT_LIBC_LOCK) | OUTCOME(OBJECT_FUTEX) | OUTCOME(OBJECT_CHILD),
    .rounds = 20000,
};
