/* Taking a look at the session's processes. */
#pragma once

#include "supervisor/session.h"

/* The session's processes, as last seen. Nothing has been solved yet. */
TreeSample look_arrange(Session *session);

/* Which running threads to pause for their registers. */
typedef enum { SAMPLE_SPINLOCK_USERS, SAMPLE_ALL } Sampling;

/* Reads everything afresh and solves it. Returns whether any thread is proven stuck. */
bool inspect_fully(Session *session, TreeSample *tree, Sampling sampling);
/* Looks twice, a moment apart, which tells polling from sleeping and spinning from working. */
bool inspect_twice(Session *session, TreeSample *tree);

/* Whether probes say that a running thread may be waiting for a spinlock. */
bool inspect_suspects_spinning(const Session *session, const ThreadSample *thread);
