/* Being traced wakes a thread for our stops and for signals that it ignores. Most system calls
 * restart unnoticed; these functions mend the ones that would return EINTR or write short. */
#pragma once

#include "tracee/stops.h"

/* Call at every stop before resuming. If `may_follow`, the result says that the thread must be
 * resumed with PTRACE_SYSCALL. */
bool restart_repair(const Stop *stop, bool may_follow);
void restart_forget(pid_t tid);

/* Finishing a cut write needs the tracer to live until it returns. Off by default. */
void restart_allow_write_repair(bool allowed);
/* A restarted timeout starts over, so we end the call when it is due. Returns the next deadline. */
int64_t restart_expire(int64_t now_us);
/* The threads whose calls are being followed, as a GArray of pid_t. */
GArray *restart_followed(void);

/* Whether a stop goes unnoticed by a thread that sleeps in this call. */
bool restart_is_seamless(int syscall_number);
/* The registers with which a stopped thread would leave the kernel if no handler ran. */
MachineState restart_as_resumed(const MachineState *stopped);
