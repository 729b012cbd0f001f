/* How long a thread has been in a call whose timeout a restart would begin again. The recorder has
 * no clock, so the time counts from when the supervisor first saw the call. */
#pragma once

#include "breakpoints/channel/channel.h"

/* Call at every sweep. */
void sleeps_note(const Arena *arena);
/* For a thread that is stopped. Never too long; 0 if it is in no such call. */
int64_t sleeps_time_so_far(const ThreadProbes *track, pid_t tid);
