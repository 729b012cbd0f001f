/* Ends the watch on processes: lets them go unharmed, or kills them. */
#pragma once

#include "supervisor/tracer.h"

/* Has release_advance() restore its code and ask its threads to stop. */
void release_soon(Tracer *tracer, Process *process);
/* Detaches each of them as it does. */
void release_thread(const Tracer *tracer, Thread *thread, const Stop *stop);
/* For the child of a vfork, which has one thread and no code of its own. */
void release_at_stop(Process *process, const Stop *stop);
/* Once no release is under way, this answers the threads that waited for one. */
void release_advance(Tracer *tracer);

/* Kills what is left, or leaves it able to run on without us, as the outcome says. */
void release_all(Tracer *tracer);
