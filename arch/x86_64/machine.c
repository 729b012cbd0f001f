#include "arch/arch.h"

#include <glib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

enum { USER_CODE_SEGMENT = 0x33, SYSCALL_INSTRUCTION_SIZE = 2, CLONE_32_BIT = 120 };

const DwarfRegister preserved_registers[PRESERVED_REGISTERS] = {DWARF_RBX, DWARF_R12, DWARF_R13,
                                                                DWARF_R14, DWARF_R15};

const uint8_t syscall_stub[SYSCALL_STUB_SIZE] = {
    0x0f, 0x05,                                               /* syscall */
    0x58, 0x5f,           0x5e, 0x5a, 0x59,                   /* pop rax, rdi, rsi, rdx, rcx */
    0x41, 0x58,           0x41, 0x59, 0x41, 0x5a, 0x41, 0x5b, /* pop r8, r9, r10, r11 */
    0xc2, STACK_RED_ZONE, 0x00,                               /* ret $128 */
};

const uint8_t script_stub[SYSCALL_STUB_SIZE] = {
    0x58, 0x5f, 0x5e, 0x5a,             /* 0: pop rax, rdi, rsi, rdx */
    0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, /*    pop r10, r8, r9 */
    0x85, 0xc0, 0x74, 0x0a,             /*    if rax is 0, go to 2 */
    0x0f, 0x05,                         /*    syscall */
    0x59, 0xe3, 0xed,                   /* 1: pop rcx; if it is 0, go to 0 */
    0x48, 0x01, 0x01, 0xeb, 0xf8,       /*    add rax to (rcx); go to 1 */
    0xc3,                               /* 2: ret */
};

const uint8_t trapping_syscall_stub[SYSCALL_STUB_SIZE] = {0x0f, 0x05, 0xcc};
const uint8_t return_zero_stub[SYSCALL_STUB_SIZE] = {0x31, 0xc0, 0xc3};

void machine_return_to(MachineState *machine, const Registers *caller)
{
    const uint64_t *value = caller->value;
    machine->rbx = value[DWARF_RBX];
    machine->rbp = value[DWARF_FP];
    machine->r12 = value[DWARF_R12];
    machine->r13 = value[DWARF_R13];
    machine->r14 = value[DWARF_R14];
    machine->r15 = value[DWARF_R15];
    machine->rsp = value[DWARF_SP];
    machine->rip = value[DWARF_PC];
}

Address machine_call(MachineState *machine, Address function, uint64_t first, uint64_t second)
{
    machine->rdi = first;
    machine->rsi = second;
    machine->rip = address_value(function);
    machine->rsp -= sizeof(Address);
    return address_of(machine->rsp);
}

void machine_finish_syscall(MachineState *machine, int64_t result)
{
    machine->orig_rax = (uint64_t)-1;
    machine->rax = (uint64_t)result;
}

Registers registers_from_machine(const MachineState *machine)
{
    const MachineState *m = machine;
    return (Registers){{m->rax, m->rdx, m->rcx, m->rbx, m->rsi, m->rdi, m->rbp, m->rsp, m->r8,
                        m->r9, m->r10, m->r11, m->r12, m->r13, m->r14, m->r15, m->rip},
                       register_bit(DWARF_REGISTERS) - 1,
                       (uint32_t)m->eflags};
}

bool machine_read(pid_t tid, MachineState *machine)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, machine) == 0;
}

bool machine_write(pid_t tid, const MachineState *machine)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, machine) == 0;
}

/* NT_PRSTATUS has it all. */
void machine_add_note(MachineState *machine G_GNUC_UNUSED, uint32_t type G_GNUC_UNUSED,
                      const void *bytes G_GNUC_UNUSED, size_t size G_GNUC_UNUSED)
{
}

void machine_find_syscall(MachineState *machine G_GNUC_UNUSED,
                          const uint8_t code[2 * CODE_CONTEXT] G_GNUC_UNUSED)
{
}

bool machine_hides_restart(const MachineState *machine G_GNUC_UNUSED)
{
    return false;
}

const bool syscall_stop_hides_register = false;

void machine_take_hidden(MachineState *machine G_GNUC_UNUSED,
                         const MachineState *later G_GNUC_UNUSED)
{
}

bool machine_is_native(const MachineState *machine)
{
    return machine->cs == USER_CODE_SEGMENT;
}

Address machine_pc(const MachineState *machine)
{
    return address_of(machine->rip);
}

Address machine_sp(const MachineState *machine)
{
    return address_of(machine->rsp);
}

Address machine_fp(const MachineState *machine)
{
    return address_of(machine->rbp);
}

Address machine_thread_handle(const MachineState *machine)
{
    return address_of(machine->fs_base);
}

void machine_set_pc(MachineState *machine, Address pc)
{
    machine->rip = address_value(pc);
}

void machine_set_sp(MachineState *machine, Address sp)
{
    machine->rsp = address_value(sp);
}

uint64_t machine_argument(const MachineState *machine, int index)
{
    return index == 3 ? machine->rcx : machine_syscall_argument(machine, index);
}

Address machine_return_slot(const MachineState *machine)
{
    return machine_sp(machine);
}

void machine_set_return(MachineState *machine, Address slot, Address returns G_GNUC_UNUSED)
{
    machine_set_sp(machine, slot);
}

int64_t machine_result(const MachineState *machine)
{
    return (int64_t)machine->rax;
}

void machine_set_result(MachineState *machine, int64_t result)
{
    machine->rax = (uint64_t)result;
}

int machine_syscall_number(const MachineState *machine)
{
    return (int)machine->orig_rax;
}

uint64_t machine_syscall_argument(const MachineState *machine, int index)
{
    const MachineState *m = machine;
    return (const uint64_t[]){m->rdi, m->rsi, m->rdx, m->r10, m->r8, m->r9}[index];
}

bool machine_is_in_clone(const MachineState *machine, uint64_t *flags)
{
    *flags = machine_is_native(machine) ? machine->rdi : machine->rbx;
    return machine->orig_rax == (machine_is_native(machine) ? SYS_clone : CLONE_32_BIT);
}

void machine_save_for_stub(const MachineState *stopped, uint64_t saved[SYSCALL_STUB_SAVES])
{
    MachineState m = *stopped;
    const int64_t code = -machine_result(stopped);
    if (machine_syscall_number(stopped) >= 0 && code >= RESTART_FIRST &&
        code <= RESTART_FROM_BLOCK) {
        m.rax = code == RESTART_FROM_BLOCK ? SYS_restart_syscall : m.orig_rax;
        m.rip -= SYSCALL_INSTRUCTION_SIZE;
    }
    const uint64_t words[SYSCALL_STUB_SAVES] = {m.rax, m.rdi, m.rsi, m.rdx, m.rcx,
                                                m.r8,  m.r9,  m.r10, m.r11, m.rip};
    memcpy(saved, words, sizeof words);
}

void machine_prepare_syscall(MachineState *machine, int number,
                             const uint64_t arguments[SYSCALL_ARGUMENTS])
{
    machine->orig_rax = (uint64_t)-1;
    machine->rax = (uint64_t)number;
    machine->rdi = arguments[0];
    machine->rsi = arguments[1];
    machine->rdx = arguments[2];
    machine->r10 = arguments[3];
    machine->r8 = arguments[4];
    machine->r9 = arguments[5];
}

/* The kernel saves the flags and the code segment right after the pc. */
bool stack_word_is_interrupted_pc(const uint64_t *words, size_t count)
{
    const size_t segments = REG_CSGSFS - REG_RIP;
    return segments < count && (uint16_t)words[segments] == USER_CODE_SEGMENT;
}

/* Only syscall() takes a seventh argument from the stack just before it enters the kernel. */
bool code_is_syscall_function(const uint8_t code[2 * CODE_CONTEXT])
{
    static const uint8_t ending[] = {0x4c, 0x8b, 0x4c, 0x24, 0x08, 0x0f, 0x05};
    return memcmp(code + CODE_CONTEXT - sizeof ending, ending, sizeof ending) == 0;
}

Address machine_spins_on(const MachineState *machine, const uint8_t code[2 * CODE_CONTEXT])
{
    static const uint8_t pause[] = {0xf3, 0x90};
    const bool waits = memcmp(code + CODE_CONTEXT - sizeof pause, pause, sizeof pause) == 0 ||
                       memcmp(code + CODE_CONTEXT, pause, sizeof pause) == 0;
    return waits ? address_of(machine->rdi) : NULL;
}
