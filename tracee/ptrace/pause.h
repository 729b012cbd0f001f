/* Holds threads still for a moment, whether or not we already trace them. */
#pragma once

#include "tracee/ptrace/stops.h"

typedef enum {
    PAUSE_FAILED,   /* gone, traced by another, or in an uninterruptible sleep */
    PAUSE_FOUND,    /* it was at a stop already, which is not ours to end */
    PAUSE_TRACED,   /* at `stop` */
    PAUSE_BORROWED, /* at `stop`, and traced for this pause alone */
    PAUSE_CLAIMED,  /* found at `stop`, which goes back to the queue */
} PauseState;

typedef struct {
    pid_t tid;
    PauseState state;
    Stop stop;
    MachineState machine;
} Paused;

/* One Paused for each pid_t, in the same order. */
GArray *pause_threads(const GArray *tids);
GArray *pause_thread(pid_t tid);
/* Whether the thread is at a plain stop, from which it may be borrowed. A new thread that has yet
 * to be started is. */
bool pause_can_lend(Paused *thread);
/* Resumes them and frees the array. A stop that means something goes back to the queue. */
void pause_end(GArray *paused);
