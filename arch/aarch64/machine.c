/* The kernel shows a tracer less here than on x86-64. Before a thread stops in an interrupted
 * system call, the kernel has forgotten the call's number, and has either moved the pc back to
 * restart it or put EINTR over its first argument. These functions present it as x86-64 would. */
#include "arch/aarch64/instructions.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { NUMBER_REGISTER = 8, HIDDEN_REGISTER = 7, CLONE_32_BIT = 120, NUMBER_REGISTER_32_BIT = 7 };
enum { GENERAL_BYTES = offsetof(MachineState, thread_pointer), BRANCH_TYPE_BITS = 3 << 10 };

const DwarfRegister preserved_registers[PRESERVED_REGISTERS] = {19, 20, 21, 22, 23,
                                                                24, 25, 26, 27, 28};

#define WORD(word) (word) & 0xff, (word) >> 8 & 0xff, (word) >> 16 & 0xff, (word) >> 24

/* No instruction jumps anywhere without a register. x17 is the one that compilers use last, and it
 * is only lost if dlwatch dies during the call. A ret needs no landing pad under BTI. */
const uint8_t syscall_stub[SYSCALL_STUB_SIZE] = {
    WORD(SVC),        WORD(0xa8c107e0), /* ldp x0, x1, [sp], #16 */
    WORD(0xa8c10fe2),                   /* ldp x2, x3, [sp], #16 */
    WORD(0xa8c117e4),                   /* ldp x4, x5, [sp], #16 */
    WORD(0xa8c147e8),                   /* ldp x8, x17, [sp], #16 */
    WORD(0xd65f0220),                   /* ret x17 */
};

/* The words are not aligned as loads through sp must be. */
const uint8_t script_stub[SYSCALL_STUB_SIZE] = {
    WORD(0x910003e9),                   /*    mov x9, sp */
    WORD(0xa8c10128),                   /* 0: ldp x8, x0, [x9], #16 */
    WORD(0xa8c10921),                   /*    ldp x1, x2, [x9], #16 */
    WORD(0xa8c11123),                   /*    ldp x3, x4, [x9], #16 */
    WORD(0xf8408525),                   /*    ldr x5, [x9], #8 */
    WORD(0x9100013f),                   /*    mov sp, x9 */
    WORD(0xb4000108),                   /*    cbz x8, 2f */
    WORD(SVC),        WORD(0xf840852a), /* 1: ldr x10, [x9], #8 */
    WORD(0xb4ffff0a),                   /*    cbz x10, 0b */
    WORD(0xf940014b),                   /*    ldr x11, [x10] */
    WORD(0x8b00016b),                   /*    add x11, x11, x0 */
    WORD(0xf900014b),                   /*    str x11, [x10] */
    WORD(0x17fffffb),                   /*    b 1b */
    WORD(0xf8408531),                   /* 2: ldr x17, [x9], #8 */
    WORD(0x9100013f),                   /*    mov sp, x9 */
    WORD(0xd65f0220),                   /*    ret x17 */
};

const uint8_t trapping_syscall_stub[SYSCALL_STUB_SIZE] = {WORD(SVC), WORD(BRK)};
const uint8_t return_zero_stub[SYSCALL_STUB_SIZE] = {WORD(0xd2800000), WORD(RET)}; /* mov x0, #0 */

/* Returns how many bytes the kernel has, or 0. */
static size_t transfer_set(int request, pid_t tid, unsigned type, void *bytes, size_t size)
{
    struct iovec part = {bytes, size};
    const long failed = ptrace((enum __ptrace_request)request, tid, (void *)(uintptr_t)type, &part);
    return failed ? 0 : part.iov_len;
}

static bool set_kernel_call(pid_t tid, int number)
{
    return transfer_set(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

static bool will_restart(const MachineState *machine)
{
    return machine->is_in_syscall && machine_result(machine) == -RESTART_UNLESS_HANDLED;
}

/* The registers as the kernel has them. */
static MachineState rewound(const MachineState *machine)
{
    MachineState raw = *machine;
    if (will_restart(machine)) {
        raw.pc -= INSTRUCTION_SIZE;
        raw.x[0] = machine->first_argument;
    }
    raw.is_in_syscall = false;
    return raw;
}

/* A thread that is only about to make a call looks the same as one that will restart it. */
void machine_find_syscall(MachineState *machine, const uint8_t code[2 * CODE_CONTEXT])
{
    if (instruction_in(code + CODE_CONTEXT) == SVC) {
        machine->is_in_syscall = true;
        machine->first_argument = machine->x[0];
        machine->pc += INSTRUCTION_SIZE;
        machine_set_result(machine, -RESTART_UNLESS_HANDLED);
    } else if (instruction_in(code + CODE_CONTEXT - INSTRUCTION_SIZE) == SVC) {
        machine->is_in_syscall = machine_result(machine) == -EINTR;
    }
}

/* A handler that has returned here has left its frame under the stack pointer. */
static bool may_be_back_from_handler(pid_t tid, const MachineState *machine)
{
    enum { FRAME_WORDS = 2048, SMALLEST_FRAME_WORDS = 512 };
    g_autofree uint64_t *words = g_new0(uint64_t, FRAME_WORDS);
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", tid);
    const int memory = open(path, O_RDONLY | O_CLOEXEC);
    for (size_t count = FRAME_WORDS; count > SMALLEST_FRAME_WORDS;
         count -= SMALLEST_FRAME_WORDS / 4)
        if (pread(memory, words, count * sizeof *words,
                  (off_t)(machine->sp - count * sizeof *words)) > 0)
            break;
    close(memory);
    for (size_t i = 1; i < FRAME_WORDS; i++)
        if (words[i] == machine->pc && words[i - 1] == machine->sp &&
            stack_word_is_interrupted_pc(words + i, FRAME_WORDS - i))
            return true;
    return false;
}

/* The kernel still has it, and /proc shows it while the thread counts as being in a call. After a
 * handler it is that of rt_sigreturn instead, and then the EINTR is the program's own anyway. */
static bool recover_first_argument(pid_t tid, MachineState *machine)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/syscall", tid), *text = NULL;
    if (may_be_back_from_handler(tid, machine) ||
        !set_kernel_call(tid, machine_syscall_number(machine)))
        return false;
    const char *rest = g_file_get_contents(path, &text, NULL, NULL) ? strchr(text, ' ') : NULL;
    set_kernel_call(tid, -1);
    machine->first_argument = rest ? strtoull(rest, NULL, 16) : 0;
    return rest != NULL;
}

static void find_interrupted_call(pid_t tid, MachineState *machine)
{
    uint8_t code[2 * CODE_CONTEXT] = {0};
    const long both = ptrace(PTRACE_PEEKTEXT, tid, (void *)(machine->pc - INSTRUCTION_SIZE), NULL);
    memcpy(code + CODE_CONTEXT - INSTRUCTION_SIZE, &both, sizeof both);
    machine_find_syscall(machine, code);
    if (machine->is_in_syscall && !will_restart(machine))
        machine->is_in_syscall = recover_first_argument(tid, machine);
}

static void widen_32_bit(MachineState *machine)
{
    enum { SP_32_BIT = 13, PC_32_BIT = 15 };
    uint32_t narrow[PC_32_BIT + 1];
    memcpy(narrow, machine->x, sizeof narrow);
    *machine = (MachineState){.sp = narrow[SP_32_BIT], .pc = narrow[PC_32_BIT], .is_32_bit = true};
    machine->first_argument = machine->x[0] = narrow[0];
    machine->x[NUMBER_REGISTER] = narrow[NUMBER_REGISTER_32_BIT];
}

bool machine_read(pid_t tid, MachineState *machine)
{
    *machine = (MachineState){.pc = 0};
    const size_t size = transfer_set(PTRACE_GETREGSET, tid, NT_PRSTATUS, machine, GENERAL_BYTES);
    if (size != GENERAL_BYTES) {
        widen_32_bit(machine);
        return size > 0;
    }
    int number = -1;
    transfer_set(PTRACE_GETREGSET, tid, NT_ARM_TLS, &machine->thread_pointer, sizeof(uint64_t));
    transfer_set(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof number);
    machine->is_in_syscall = number >= 0;
    if (machine->is_in_syscall)
        machine->first_argument = machine->x[0];
    else
        find_interrupted_call(tid, machine);
    return true;
}

static bool write_thread_pointer(pid_t tid, uint64_t pointer)
{
    uint64_t both[2]; /* newer kernels have a second, which must stay as it is */
    const size_t size = transfer_set(PTRACE_GETREGSET, tid, NT_ARM_TLS, both, sizeof both);
    if (size == 0 || both[0] == pointer)
        return size > 0;
    both[0] = pointer;
    return transfer_set(PTRACE_SETREGSET, tid, NT_ARM_TLS, both, size);
}

bool machine_write(pid_t tid, const MachineState *machine)
{
    MachineState raw = rewound(machine);
    /* At the end of a call, the kernel would take such an x0 for that call's result. */
    const bool looks_interrupted = -raw.x[0] >= RESTART_FIRST && -raw.x[0] <= RESTART_FROM_BLOCK;
    return !raw.is_32_bit && (!looks_interrupted || set_kernel_call(tid, -1)) &&
           transfer_set(PTRACE_SETREGSET, tid, NT_PRSTATUS, &raw, GENERAL_BYTES) &&
           write_thread_pointer(tid, raw.thread_pointer);
}

void machine_add_note(MachineState *machine, uint32_t type, const void *bytes, size_t size)
{
    if (type == NT_ARM_TLS && size >= sizeof machine->thread_pointer)
        memcpy(&machine->thread_pointer, bytes, sizeof machine->thread_pointer);
}

/* These sleep for a length of time, whose remainder only the kernel has. */
bool machine_hides_restart(const MachineState *machine)
{
    const int number = will_restart(machine) ? machine_syscall_number(machine) : -1;
    return number == SYS_nanosleep ||
           (number == SYS_clock_nanosleep && !(machine->x[1] & TIMER_ABSTIME)) ||
           (number == SYS_futex && ((int)machine->x[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
            machine->x[3]);
}

/* There x7 says whether the call is starting or ending, and writes to it are undone. */
const bool syscall_stop_hides_register = true;

void machine_take_hidden(MachineState *machine, const MachineState *later)
{
    machine->x[HIDDEN_REGISTER] = later->x[HIDDEN_REGISTER];
}

Registers registers_from_machine(const MachineState *machine)
{
    Registers registers = {.known = register_bit(DWARF_REGISTERS) - 1,
                           .flags = (uint32_t)machine->pstate};
    memcpy(registers.value, machine->x, sizeof machine->x);
    registers.value[DWARF_SP] = machine->sp;
    registers.value[DWARF_PC] = machine->pc;
    return registers;
}

bool machine_is_native(const MachineState *machine)
{
    return !machine->is_32_bit;
}

Address machine_pc(const MachineState *machine)
{
    return address_of(machine->pc);
}

Address machine_sp(const MachineState *machine)
{
    return address_of(machine->sp);
}

Address machine_fp(const MachineState *machine)
{
    return address_of(machine->x[FP]);
}

Address machine_thread_handle(const MachineState *machine)
{
    return address_of(machine->thread_pointer);
}

/* A thread that has just made an indirect call would need a landing pad at the new pc. */
void machine_set_pc(MachineState *machine, Address pc)
{
    *machine = rewound(machine);
    machine->pc = address_value(pc);
    machine->pstate &= ~(uint64_t)BRANCH_TYPE_BITS;
}

void machine_set_sp(MachineState *machine, Address sp)
{
    machine->sp = address_value(sp);
}

uint64_t machine_argument(const MachineState *machine, int index)
{
    return machine->x[index];
}

Address machine_return_slot(const MachineState *machine)
{
    return address_of(machine->sp - sizeof(Address));
}

void machine_set_return(MachineState *machine, Address slot, Address returns)
{
    machine->sp = address_value(slot) + sizeof(Address);
    machine->x[LINK] = address_value(returns);
}

int64_t machine_result(const MachineState *machine)
{
    return (int64_t)machine->x[0];
}

void machine_set_result(MachineState *machine, int64_t result)
{
    machine->x[0] = (uint64_t)result;
}

int machine_syscall_number(const MachineState *machine)
{
    return machine->is_in_syscall ? (int)machine->x[NUMBER_REGISTER] : -1;
}

uint64_t machine_syscall_argument(const MachineState *machine, int index)
{
    return index == 0 ? machine->first_argument : machine->x[index];
}

bool machine_is_in_clone(const MachineState *machine, uint64_t *flags)
{
    *flags = machine->first_argument;
    return machine->x[NUMBER_REGISTER] == (machine->is_32_bit ? CLONE_32_BIT : SYS_clone);
}

void machine_save_for_stub(const MachineState *stopped, uint64_t saved[SYSCALL_STUB_SAVES])
{
    const MachineState raw = rewound(stopped);
    memcpy(saved, raw.x, SYSCALL_ARGUMENTS * sizeof *saved);
    saved[SYSCALL_ARGUMENTS] = raw.x[NUMBER_REGISTER];
    saved[SYSCALL_ARGUMENTS + 1] = raw.pc;
}

void machine_prepare_syscall(MachineState *machine, int number,
                             const uint64_t arguments[SYSCALL_ARGUMENTS])
{
    machine->is_in_syscall = false;
    machine->x[NUMBER_REGISTER] = (uint64_t)number;
    memcpy(machine->x, arguments, SYSCALL_ARGUMENTS * sizeof *arguments);
}

void machine_finish_syscall(MachineState *machine, int64_t result)
{
    machine->is_in_syscall = false;
    machine_set_result(machine, result);
}

void machine_return_to(MachineState *machine, const Registers *caller)
{
    machine_set_pc(machine, address_of(caller->value[DWARF_PC]));
    for (DwarfRegister which = DWARF_X19; which <= DWARF_FP; which++)
        machine->x[which] = caller->value[which];
    machine->sp = caller->value[DWARF_SP];
}

Address machine_call(MachineState *machine, Address function, uint64_t first, uint64_t second)
{
    machine->x[LINK] = machine->pc;
    machine_set_pc(machine, function);
    machine->x[0] = first;
    machine->x[1] = second;
    return NULL;
}

/* After the pc, pstate and padding comes the head of the record of vector registers. */
bool stack_word_is_interrupted_pc(const uint64_t *words, size_t count)
{
    enum { FIRST_RECORD = 3, VECTOR_MAGIC = 0x46508001, VECTOR_BYTES = 528 };
    return FIRST_RECORD < count &&
           words[FIRST_RECORD] == ((uint64_t)VECTOR_BYTES << 32 | VECTOR_MAGIC);
}

/* Only glibc's syscall() moves an eighth argument down just before it enters the kernel. */
bool code_is_syscall_function(const uint8_t code[2 * CODE_CONTEXT])
{
    return instruction_in(code) == 0xaa0703e6 && /* mov x6, x7 */
           instruction_in(code + INSTRUCTION_SIZE) == SVC;
}

/* Both libraries wait with a plain load and a test of it, and musl adds a barrier. They take the
 * lock with other instructions. */
Address machine_spins_on(const MachineState *machine, const uint8_t code[2 * CODE_CONTEXT])
{
    const size_t first = is_barrier(instruction_in(code + CODE_CONTEXT)) ? 0 : INSTRUCTION_SIZE;
    for (size_t at = first; at <= CODE_CONTEXT; at += INSTRUCTION_SIZE) {
        const Instruction load = instruction_in(code + at);
        if (matches(load, 0xfffffc00, 0xb9400000) && rn(load) != SP_OR_ZERO &&
            rn(load) != rd(load) &&
            matches(instruction_in(code + at + INSTRUCTION_SIZE), 0xfe00001f,
                    0x34000000 | rd(load)))
            return address_of(machine->x[rn(load)]);
    }
    return NULL;
}
