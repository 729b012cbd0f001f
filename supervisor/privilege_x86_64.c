#include "supervisor/privilege.h"

#include "base/each.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

bool privilege_covers_all(void)
{
    static ProcStatus own;
    return (own.state || proc_status(getpid(), &own)) && own.capabilities >> CAP_SYS_PTRACE & 1;
}

static bool was_withheld(Target *target)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/exe", target->pid);
    struct stat file;
    struct statvfs mount;
    ProcStatus status;
    if (stat(path, &file) != 0)
        return false;
    const bool wants_more =
        (file.st_mode & S_ISUID && file.st_uid != target_auxv(target, AT_EUID)) ||
        (file.st_mode & S_ISGID && file.st_gid != target_auxv(target, AT_EGID)) ||
        getxattr(path, "security.capability", NULL, 0) > 0;
    return wants_more && statvfs(path, &mount) == 0 && !(mount.f_flag & ST_NOSUID) &&
           proc_status(target->pid, &status) && !status.no_new_privileges;
}

static Address find_syscall_instruction(Target *target)
{
    enum { SEARCHED = 8192 };
    const Address vdso = address_of(target_auxv(target, AT_SYSINFO_EHDR));
    g_autofree uint8_t *code = g_malloc(SEARCHED);
    const uint8_t *found =
        memmem(code, target_read_some(target, vdso, code, SEARCHED), "\x0f\x05", 2);
    return found ? address_add(vdso, found - code) : NULL;
}

/* The new stack holds the path, the arguments and the environment just as execve() wants them. */
bool privilege_restore(AddressSpace *space, Report *report, Stop *stop)
{
    if (privilege_covers_all() || space->foreign || !was_withheld(space->target))
        return false;
    const Address instruction = find_syscall_instruction(space->target);
    MachineState machine;
    /* Leaving execve() overwrites the register that names the next call. */
    trace_request(PTRACE_SYSCALL, stop->tid, 0);
    if (!stops_await(stop->tid, g_get_monotonic_time() + G_USEC_PER_SEC, stop) || !instruction ||
        !machine_read(stop->tid, &machine))
        return false;
    machine.rax = SYS_execve;
    machine.rip = address_value(instruction);
    machine.rdi = target_auxv(space->target, AT_EXECFN);
    machine.rsi = machine.rsp + sizeof(uint64_t);
    machine.rdx = machine.rsi +
                  (target_read_u64(space->target, address_of(machine.rsp)) + 1) * sizeof(uint64_t);
    space_remark_blind(space, report,
                       "it is set-uid or otherwise privileged, so it was let go and is not "
                       "watched; run dlwatch as root to watch it");
    return machine_write(stop->tid, &machine);
}
