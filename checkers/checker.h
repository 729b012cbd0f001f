/* A checker looks for one sort of finding. It keeps its own state, and the supervisor calls it
 * through this interface alone. A new one is a file here and a line in checkers.c. */
#pragma once

#include "run/run.h"

#define EVENT_BIT(type) (1U << (type))

/* Only start() is required. */
typedef struct {
    /* Returns the state for the other calls, or NULL if the run's options do not ask for it. */
    void *(*start)(const Run *run);
    unsigned events; /* the EVENT_BITs that it wants */
    /* The thread's history has caught up, but does not yet include this event. */
    void (*on_event)(void *state, Thread *thread, const Event *event);
    Reply (*on_query)(void *state, Thread *thread, const Query *query);
    /* A signal or a death, or any stop of a thread that the tree does not have. It may clear the
     * signal, and returns true if it has taken charge of such a thread. */
    bool (*on_stop)(void *state, Thread *thread, Stop *stop);
    void (*on_thread_end)(void *state, Thread *thread);
    void (*on_process_end)(void *state, const Process *process);
    /* No target is stopped, and every event so far has been delivered. It is called whenever any
     * checker is due, and returns the time by which it must be called again. */
    int64_t (*on_tick)(void *state, int64_t now_us);
    /* Every process has been let go or killed. */
    void (*finish)(void *state);
    void (*free)(void *state);
    /* After every checker's finish(), for a closing remark that depends on their findings. */
    void (*conclude)(void *state);
} Checker;
