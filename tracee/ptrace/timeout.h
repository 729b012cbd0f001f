/* The calls that a stop ends with EINTR. When one is restarted, its timeout starts over. */
#pragma once

#include "arch/arch.h"
#include "tracee/proc.h"

typedef struct FragileCall FragileCall;

/* NULL unless the thread has just had EINTR from such a call. */
const FragileCall *timeout_fragile_call(const MachineState *machine);
/* When it would expire if it began now; 0 if never. */
int64_t timeout_deadline(pid_t tid, const FragileCall *call, const MachineState *machine);
int64_t timeout_result_when_due(const FragileCall *call);
/* Whether this is such a call, with a timeout of its own as opposed to a socket's. */
bool timeout_is_argument_of(int number);
