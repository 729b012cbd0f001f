/* An unprivileged tracer makes the kernel ignore a program's set-id bits and file capabilities. */
#pragma once

#include "run/address_space.h"

/* Whether we have CAP_SYS_PTRACE. */
bool privilege_covers_all(void);

/* At an exec stop. If privilege was withheld, arranges for the same exec to be made again, and
 * returns true: the caller must then detach. */
bool privilege_restore(AddressSpace *space, Report *report, Stop *stop);
