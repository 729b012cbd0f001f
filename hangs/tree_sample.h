/* Gathers the facts that the rules of proof need: who could end each wait. */
#pragma once

#include "analysis/wait_graph.h"
#include "hangs/samples.h"

typedef struct {
    SeenThread *thread; /* NULL if it has exited */
    LockMode mode;
    pid_t departed; /* then its id, in the target's namespace */
} Holder;

typedef struct {
    GPtrArray *processes; /* of SeenProcess, parents first */
    /* What probes add to memory. Both may be NULL. */
    void (*find_holders)(const SeenProcess *process, Address lock, GArray *holders);
    bool (*is_baton)(const SeenProcess *process, Address lock);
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
} Scene;

static inline SeenThread *scene_thread(const Scene *scene, uint32_t index)
{
    return g_ptr_array_index(scene->threads, index);
}

SeenThread *scene_thread_by_id(const Scene *scene, pid_t tid);

void scene_solve(Scene *scene);
void scene_clear(Scene *scene);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scene, scene_clear)

/* Whether no thread that a proof rests on has run, and none has appeared beside one, since they
 * were studied. */
bool scene_still_holds(const Scene *scene);

/* Groups the threads that `chosen` marks by what is known to block them; see wait_graph_knots(). */
GArray *scene_knots(const Scene *scene, const bool *chosen, bool proven);

/* Whether it is a wait for something that is held, or for a barrier. */
bool wait_is_for_lock(const Wait *wait);
