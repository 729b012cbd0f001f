/* Taking a look at the session's processes. */
#pragma once

#include "supervisor/session.h"

/* The session's processes, as last seen. Nothing has been solved yet. */
Scene look_arrange(Session *session);

/* Which running threads to pause for their registers. */
typedef enum { SAMPLE_SPINLOCK_USERS, SAMPLE_ALL } Sampling;

/* Reads everything afresh and solves it. Returns whether any thread is proven stuck. */
bool look_closely(Session *session, Scene *scene, Sampling sampling);
/* Looks twice, a moment apart, which tells polling from sleeping and spinning from working. */
bool look_twice(Session *session, Scene *scene);

/* Whether probes say that a running thread may be waiting for a spinlock. */
bool look_suspects_spinning(const Session *session, const SeenThread *thread);
