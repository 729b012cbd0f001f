/* The rules that say which waits are stalls. */
#pragma once

#include "hangs/tree_sample.h"

/* Marks the threads that have been stalled since then. */
void stalls_mark(const TreeSample *tree, int64_t since_us, bool *stalled);
