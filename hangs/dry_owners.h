/* Finds who holds the locks that record no owner, by dry runs of the threads that might. */
#pragma once

#include "hangs/tree_sample.h"

/* Whether the thread waits for such a lock, and the latest solution has found it no holder. */
bool dry_owners_are_wanted(const ThreadSample *thread);
/* Whether there is such a thread, and a wait that could close a cycle has lasted since the last
 * search. */
bool dry_owners_are_due(const TreeSample *tree);
/* Fills in ThreadSample.dry_holds in a tree that has been fully sampled and solved. To `explain`,
 * it also tries threads that will wake by themselves, and finds who would post each semaphore.
 * Returns whether it has to be solved again. */
bool dry_owners_search(TreeSample *tree, bool explain);
/* NULL unless a dry run has shown that the thread would release this lock. */
const DryHold *dry_owners_hold(const ThreadSample *thread, Address lock);
