/* The kernel ignores a program's set-id bits and file capabilities if an unprivileged tracer is
 * attached at its exec. So dlwatch stays away from such an exec. */
#pragma once

#include "base/address.h"

#include <sys/types.h>

/* Whether we have CAP_SYS_PTRACE. */
bool privilege_covers_all(void);
/* Whether tracing this thread would cost the file, or its interpreter, its privilege. */
bool privilege_is_at_stake(pid_t tid, int folder, const char *path);
/* The same for a path in the thread's memory. Gives a name for the file if so, and else NULL. */
char *privilege_lost_at_exec(pid_t tid, int folder, Address path);
