#include "tracee/ptrace/spawn.h"

#include <sched.h>
#include <sys/syscall.h>

enum { CLONE_32_BIT = 120 };

Spawn spawn_read(const Stop *stop, Target *creator)
{
    MachineState machine;
    if (!trace_get_machine(stop->tid, &machine))
        return (Spawn){0};
    const bool wide = machine.cs == USER_CODE_SEGMENT;
    const uint64_t first_argument = wide ? machine.rdi : machine.rbx;
    uint64_t flags = stop->status >> 16 == PTRACE_EVENT_VFORK ? CLONE_VM | CLONE_VFORK : 0;
    if (machine.orig_rax == (wide ? SYS_clone : CLONE_32_BIT))
        flags = first_argument;
    const pid_t tid = (pid_t)trace_event_message(stop->tid);
    ProcStatus status;
    /* If we are shut out of its memory, /proc still tells a thread from a process. */
    if (machine.orig_rax == SYS_clone3 &&
        !target_read(creator, address_of(first_argument), &flags, sizeof flags) &&
        proc_status(tid, &status) && status.process != tid)
        flags = CLONE_THREAD | CLONE_VM | CLONE_SETTLS;
    return (Spawn){tid,
                   flags & CLONE_THREAD,
                   flags & CLONE_PARENT,
                   flags & CLONE_VM,
                   flags & CLONE_VFORK,
                   flags & CLONE_SETTLS};
}
