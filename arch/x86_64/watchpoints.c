#include "arch/watchpoints.h"

#include <sys/ptrace.h>
#include <sys/user.h>

enum { STATUS_REGISTER = 6, CONTROL_REGISTER = 7, READ_OR_WRITE = 3 };

const bool watchpoints_are_supported = true;

static void *debug_register(size_t number)
{
    return (void *)(offsetof(struct user, u_debugreg) + number * sizeof(long));
}

static bool poke(pid_t tid, size_t number, uint64_t value)
{
    return ptrace(PTRACE_POKEUSER, tid, debug_register(number), (void *)value) == 0;
}

bool watchpoints_set(pid_t tid, const Watchpoint *points, size_t count)
{
    static const uint64_t size_code[] = {[1] = 0, [2] = 1, [4] = 3, [8] = 2};
    uint64_t control = 0;
    for (size_t i = 0; i < count; i++) {
        if (!poke(tid, i, address_value(points[i].address)))
            return false;
        control |= 1ULL << 2 * i | (size_code[points[i].size] << 2 | READ_OR_WRITE) << (16 + 4 * i);
    }
    return poke(tid, CONTROL_REGISTER, control);
}

unsigned watchpoints_fired(pid_t tid)
{
    const long status = ptrace(PTRACE_PEEKUSER, tid, debug_register(STATUS_REGISTER), NULL);
    return status == -1 ? 0 : (unsigned)status & ((1U << WATCHPOINTS) - 1);
}
