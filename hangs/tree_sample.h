/* Gathers the facts that the rules of proof need: who could end each wait. */
#pragma once

#include "analysis/wait_graph.h"
#include "hangs/samples.h"

typedef struct {
    ThreadSample *thread; /* NULL if it has exited */
    LockMode mode;
    pid_t ended; /* then its id, in the target's namespace */
} Holder;

typedef struct {
    GPtrArray *processes; /* of ProcessSample, parents first */
    /* What probes add to memory. Both may be NULL. */
    void (*find_holders)(const ProcessSample *process, Address lock, GArray *holders);
    bool (*is_handed_off)(const ProcessSample *process, Address lock);
    GPtrArray *outside_pipes; /* names of pipes that came from outside; may be NULL */
    bool thorough;            /* look for counterparts among all processes, which is slow */
    bool stops_are_snapshots; /* a stopped thread counts as still being in its wait */
    int64_t stall_us;
    bool is_final, is_exiting; /* as in Facts */

    /* The results. */
    int64_t solved_us;
    GPtrArray *threads;
    GArray *facts; /* the ThreadFacts of each thread */
    size_t deadlocked;
} TreeSample;

static inline ThreadSample *tree_sample_thread(const TreeSample *tree, uint32_t index)
{
    return g_ptr_array_index(tree->threads, index);
}

ThreadSample *tree_sample_thread_by_id(const TreeSample *tree, pid_t tid);

void tree_sample_solve(TreeSample *tree);
void tree_sample_clear(TreeSample *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TreeSample, tree_sample_clear)

/* Whether no thread that a proof rests on has run, and none has appeared beside one, since they
 * were studied. */
bool tree_sample_still_holds(const TreeSample *tree);

/* Groups the threads that `chosen` marks by what is known to block them; see wait_graph_groups().
 */
GArray *tree_sample_groups(const TreeSample *tree, const bool *chosen, bool proven);

/* Whether it is a wait for something that is held, or for a barrier. */
bool wait_is_for_lock(const Wait *wait);
