#include "tracee/ptrace/spawn.h"

#include <sched.h>
#include <sys/syscall.h>

Spawn spawn_read(const Stop *stop, Target *creator)
{
    MachineState machine;
    if (!machine_read(stop->tid, &machine))
        return (Spawn){0};
    uint64_t first_argument;
    uint64_t flags = stop->status >> 16 == PTRACE_EVENT_VFORK ? CLONE_VM | CLONE_VFORK : 0;
    if (machine_is_in_clone(&machine, &first_argument))
        flags = first_argument;
    const pid_t tid = (pid_t)trace_event_message(stop->tid);
    ProcStatus status;
    /* If we are shut out of its memory, /proc still tells a thread from a process. */
    if (machine_syscall_number(&machine) == SYS_clone3 &&
        !target_read(creator, address_of(first_argument), &flags, sizeof flags) &&
        proc_status(tid, &status) && status.process != tid)
        flags = CLONE_THREAD | CLONE_VM | CLONE_SETTLS;
    return (Spawn){tid,
                   flags & CLONE_THREAD,
                   flags & CLONE_PARENT,
                   flags & CLONE_VM,
                   flags & CLONE_VFORK,
                   flags & CLONE_SETTLS,
                   machine};
}
