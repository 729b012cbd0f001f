/* Decides which threads a finding about a hang is about, and which of them are its cause. */
#pragma once

#include "hangs/tree_sample.h"

Finding *roles_explain_deadlock(const TreeSample *tree, const WaitGroup *group);
/* Follows the waits to their likeliest cause, from the `stalled` threads or, if that is NULL, from
 * whichever look most like a hang. */
Finding *roles_explain_suspicion(const TreeSample *tree, FindingKind kind, const bool *stalled);
