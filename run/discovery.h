/* Keeps the tree up to date with what untraced processes do unseen: the children that they fork,
 * the daemons that they leave, their raw execs, and the ends of their threads and of themselves. */
#pragma once

#include "run/process_tree.h"

typedef struct Discovery Discovery;

/* Has orphans looked for among the children of `reaper` and its ancestors. Forks of a command that
 * was `launched` are all ours; those of a process that we attached to may be its parent's. */
void discovery_start(ProcessTree *tree, pid_t reaper, bool launched);
void discovery_end(ProcessTree *tree);
/* Call once its program is known to be new, so that its forks and its next exec are recognised. */
void discovery_note_program(const Process *process);

/* Unless `thorough`, it passes over processes that have not run since the last time. */
void discovery_update(ProcessTree *tree, bool thorough);
/* These are parts of that. The first adds and ends no process. */
void discovery_end_threads(const Process *process);
void discovery_end_processes(ProcessTree *tree);
