/* Has a new program make several system calls before its first instruction, at the cost of one
 * stop where tracee/ptrace/remote.h takes two for each. Should dlwatch die, it finishes them and
 * starts.
 */
#pragma once

#include "tracee/ptrace/stops.h"
#include "tracee/target.h"

typedef struct ScriptCall {
    int number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
    /* An earlier call whose result is added to the argument. Its failure stops nothing. */
    const struct ScriptCall *plus[SYSCALL_ARGUMENTS];
    const char *text; /* if set, its copy in the target is the second argument */
    int64_t result;
} ScriptCall;

enum { SCRIPT_CALLS = 9 };

/* `stop` is an exec stop, which this updates. `stub` is as for remote_begin(). `status` is the
 * thread's own, and its seccomp filter must allow the calls. Two more are added to them. */
bool script_run(Target *target, Stop *stop, const ProcStatus *status, Address stub,
                ScriptCall calls[SCRIPT_CALLS], size_t count);
