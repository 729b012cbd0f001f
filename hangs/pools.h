/* Tells from their stacks what the threads of a pool are doing. */
#pragma once

#include "hangs/tree_sample.h"

/* Its LiveFrames, which are kept while it stays in its call; NULL if it is on a CPU. */
const GArray *pools_frames_of(ThreadSample *thread);

/* Marks the workers that queue for a lock whose owner is idle in the same code. If the owner is
 * unknown, any idle thread will do. Only waits that began by then are examined. */
void pools_mark_idle(const TreeSample *tree, int64_t since_us, bool *idle);

/* Marks the threads of each pool in which every one has waited for a future since then. Returns
 * whether there is such a pool. */
bool pools_mark_starved(const TreeSample *tree, int64_t since_us, bool *starved);
