/* Ends the watch on processes: lets them go unharmed, or kills them. */
#pragma once

#include "supervisor/tracer.h"

/* For use inside a handler; release_advance() then does it. */
void release_soon(Tracer *tracer, Process *process);
/* Restores its code and asks its threads to stop; each is detached as it does. */
void release_begin(Tracer *tracer, Process *process);
void release_thread(const Tracer *tracer, Thread *thread, const Stop *stop);
/* Once no release is under way, this answers the threads that waited for one. */
void release_advance(Tracer *tracer);

/* Kills what is left, or leaves it able to run on without us, as the outcome says. */
void release_all(Tracer *tracer);
