/* Recognises threads that wait for a lock without blocking on it: they spin, or retry a try call.
 * Such a loop may have a way out that dlwatch cannot see, so it is never part of a proof. */
#pragma once

#include "hangs/tree_sample.h"

/* Examines a thread from its stack if it has just been paused, or from /proc if it is napping. A
 * lock that it turns out to want becomes its wait, as a timed one. */
void retries_examine(ThreadSample *thread, int64_t now_us);

/* Follows such loops between full checks, often enough to tell when one has lasted `stall_us`. */
void retries_track(const TreeSample *tree, int64_t stall_us, int64_t now_us);
