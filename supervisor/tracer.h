/* What each ptrace stop means, and what is done about it. */
#pragma once

#include "supervisor/session.h"

void events_dispatch(Session *session, Stop *stop);
/* Handles every stop that is ready. Returns whether there was one. */
bool events_dispatch_ready(Session *session);
bool events_dispatch_queued(Session *session);
/* Takes on the processes whose creator died before it could tell of them. */
void events_adopt_strays(Session *session, int64_t older_than_us);

/* `stop` is NULL for a process that is running. */
void events_plant_probes(Process *process, Stop *stop);
/* Ends the wait of a thread whose question was answered with REPLY_LATER. */
void events_answer(Thread *thread, bool answer);
