/* --race: watches variables with the debug registers, and orders the accesses by every lock event.
 * Without that option, all of these do nothing. */
#pragma once

#include "supervisor/session.h"

Races *races_new(Session *session);
void races_free(Races *races);
void race_watch_free(RaceWatch *watch);

/* Finds the variables once a program's start-up libraries are loaded, before any of its code runs.
 */
void races_on_code_loaded(AddressSpace *memory, bool at_exec);
void races_fork(AddressSpace *child, const AddressSpace *parent);
/* The thread must be stopped. */
void races_arm(const Thread *thread);
void races_disarm(const Thread *thread);

void races_on_event(Thread *thread, const Event *event);
/* Completes an acquisition that the thread has come back from. */
void races_settle(Thread *thread);
/* Clears the stop's signal if a watchpoint caused it. */
void races_on_signal(Thread *thread, Stop *stop);
/* Reports the races found since the last call. No target may be stopped. */
void races_flush(Races *races);
