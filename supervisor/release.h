/* Ending the watch on processes: letting them go unharmed, or killing them. */
#pragma once

#include "supervisor/session.h"

/* For use inside a listener; release_advance() then does it. */
void release_soon(Process *process);
/* Restores its code and asks its threads to stop; each is detached as it does. */
void release_begin(Process *process);
void release_thread(Thread *thread, const Stop *stop);
/* Once no release is under way, this answers the threads that waited for one. */
void release_advance(Session *session);

/* Leaves every process able to run on without us. Unless `detach` is set, those that can are left
 * for our exit to detach, which stops no thread. */
void release_all(Session *session, bool detach);

void release_kill(const Process *process, int signo);
void release_kill_all(Session *session);
