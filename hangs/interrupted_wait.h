/* Where there is no /proc/PID/syscall, a sleeping thread's call is read while it is paused. */
#pragma once

#include "tracee/proc.h"
#include "tracee/target.h"

/* Whether it is sure to sleep again. A paused thread misses wake-ups, so only a futex's word can
 * show that. */
bool interrupted_wait_goes_on(Target *target, const ProcCall *call);
