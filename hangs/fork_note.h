/* Says when the threads that could have ended a wait stayed behind at a fork. */
#pragma once

#include "hangs/tree_sample.h"

/* Whether it waits for no thread in particular, and none is left in its process to wake it. */
bool fork_may_explain(const ThreadSample *thread);
/* Adds nothing unless the process is a fork, with no exec since, of one that had other threads. */
void fork_note_add(Finding *finding, const ProcessSample *process);
