/* Works out from outside which thread has made a query, since the ids that it gives prove nothing.
 */
#pragma once

#include "run/process_tree.h"

/* The thread that is asking, which may be the child of a vfork; 0 if it cannot be found. */
pid_t caller_find_thread(const ProcessTree *tree, const Caller *caller);
/* The process that owns the caller's address space, if that has only the one thread. */
pid_t caller_find_fork(const ProcessTree *tree, const Caller *caller);
/* The id that we know a thread by, given the one that it has in its own pid namespace. */
pid_t caller_find_in_process(const Process *process, pid_t local_tid);
