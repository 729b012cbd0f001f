/* What dlwatch needs to know about the processor. The Makefile chooses the folder that supplies it,
 * and no code outside that folder names a register or decodes an instruction. */
#pragma once

#include "base/address.h"
#include "processor.h"

#include <stddef.h>
#include <sys/types.h>

enum { SYSCALL_ARGUMENTS = 6 };

/* Whether a call leaves its return address in a register, where a function that calls nothing keeps
 * it. */
enum { HAS_LINK_REGISTER = DWARF_RETURN != DWARF_PC };

typedef uint64_t RegisterSet;

static inline RegisterSet register_bit(DwarfRegister which)
{
    return 1ULL << which;
}

/* Registers in DWARF numbering, for unwinding. /proc gives only some of them. */
typedef struct {
    uint64_t value[DWARF_REGISTERS];
    RegisterSet known;
    uint32_t flags; /* the condition flags of a stopped thread */
} Registers;

static inline void registers_set(Registers *registers, DwarfRegister which, uint64_t value)
{
    registers->value[which] = value;
    registers->known |= register_bit(which);
}

static inline bool registers_know(const Registers *registers, DwarfRegister which)
{
    return registers->known >> which & 1;
}

static inline void registers_forget(Registers *registers, DwarfRegister which)
{
    registers->known &= ~register_bit(which);
}

/* Those that survive a call, besides the stack and frame pointers. */
extern const DwarfRegister preserved_registers[PRESERVED_REGISTERS];

/* These take the code on both sides of a pc. */
enum { CODE_CONTEXT = 8 };

/* A MachineState is all the general registers of a stopped or dumped thread. One that was stopped
 * in a system call has its pc past that call, and a result that says whether it will restart. */
Registers registers_from_machine(const MachineState *machine);
/* The thread must be at a ptrace stop. */
bool machine_read(pid_t tid, MachineState *machine);
bool machine_write(pid_t tid, const MachineState *machine);

/* For a dumped thread, whose NT_PRSTATUS registers are at the start of the state. The first takes
 * each other note of the thread, and the second the code around its pc. */
void machine_add_note(MachineState *machine, uint32_t type, const void *bytes, size_t size);
void machine_find_syscall(MachineState *machine, const uint8_t code[2 * CODE_CONTEXT]);

/* False for a 32-bit program, whose calls have other numbers and layouts. */
bool machine_is_native(const MachineState *machine);
Address machine_pc(const MachineState *machine);
Address machine_sp(const MachineState *machine);
Address machine_fp(const MachineState *machine);
/* Its thread pointer. runtimes/control_block.h leads from there to its pthread_t. */
Address machine_thread_handle(const MachineState *machine);
void machine_set_pc(MachineState *machine, Address pc);
void machine_set_sp(MachineState *machine, Address sp);

/* At a function's first instruction. */
uint64_t machine_argument(const MachineState *machine, int index);
/* There too: where its return address lies. With a link register, that is the word under the stack
 * pointer, and whoever needs the address there stores it first. */
Address machine_return_slot(const MachineState *machine);
/* Makes it as if the function had been called with this slot and return address. */
void machine_set_return(MachineState *machine, Address slot, Address returns);
/* After a function or a system call has returned. */
int64_t machine_result(const MachineState *machine);
void machine_set_result(MachineState *machine, int64_t result);

/* The call that it is in or has just left; negative if there is none. */
int machine_syscall_number(const MachineState *machine);
uint64_t machine_syscall_argument(const MachineState *machine, int index);
/* Whether that call is clone(), in either width; `flags` gets its first argument whatever it is. */
bool machine_is_in_clone(const MachineState *machine, uint64_t *flags);

/* The kernel's own results for a call that it will restart. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_FROM_BLOCK = 516 };

/* Whether the kernel may yet turn its call into restart_syscall, and the state does not show it. */
bool machine_hides_restart(const MachineState *machine);
/* Whether a stop in a system call hides a register. If so, the second takes it from a later stop.
 */
extern const bool syscall_stop_hides_register;
void machine_take_hidden(MachineState *machine, const MachineState *later);

/* Makes one system call, takes SYSCALL_STUB_SAVES words back from the stack, and returns past the
 * red zone to where the thread was. */
extern const uint8_t syscall_stub[SYSCALL_STUB_SIZE];
/* Gives those words for a stopped thread, as it would leave the kernel if no handler ran. */
void machine_save_for_stub(const MachineState *stopped, uint64_t saved[SYSCALL_STUB_SAVES]);
/* The thread is to make this call once its pc is at the stub. */
void machine_prepare_syscall(MachineState *machine, int number,
                             const uint64_t arguments[SYSCALL_ARGUMENTS]);

/* Makes the system calls that are listed on the stack. Each is its number, its arguments, and the
 * addresses that its result is added to, ending in 0. Call number 0 is followed by the address to
 * go on at, and leaves the registers zero, as an exec does. */
extern const uint8_t script_stub[SYSCALL_STUB_SIZE];

/* Makes one system call, and traps. */
extern const uint8_t trapping_syscall_stub[SYSCALL_STUB_SIZE];
/* A function that returns 0. */
extern const uint8_t return_zero_stub[SYSCALL_STUB_SIZE];
/* Puts a thread where it would be just after returning to a frame that has these registers, whose
 * pc is the return address. */
void machine_return_to(MachineState *machine, const Registers *caller);
/* Has it call a function of two arguments from there. Gives where its pc must first be stored as
 * the return address, or NULL if that is in a register. */
Address machine_call(MachineState *machine, Address function, uint64_t first, uint64_t second);
/* The thread is at the end of a system call, and must not be sent back into it. */
void machine_finish_syscall(MachineState *machine, int64_t result);

/* Whether the first of these stack words is the pc that a signal frame has saved. */
bool stack_word_is_interrupted_pc(const uint64_t *words, size_t count);

/* Whether a thread has just entered the kernel from libc's syscall(). */
bool code_is_syscall_function(const uint8_t code[2 * CODE_CONTEXT]);
/* For a thread in pthread_spin_lock: the lock, if it is at an instruction that waits for it. */
Address machine_spins_on(const MachineState *machine, const uint8_t code[2 * CODE_CONTEXT]);
