/* Turns a solved scene into a finding. */
#pragma once

#include "supervisor/session.h"

Finding *explain_deadlock(const Scene *scene, const Knot *knot);
/* Follows the waits to their likeliest cause, from the `stalled` threads or, if that is NULL, from
 * whichever look most like a hang. */
Finding *explain_suspicion(const Scene *scene, FindingKind kind, const bool *stalled);
