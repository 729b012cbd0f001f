/* Follows threads with ptrace: what each stop means, and what is done about it. Most processes are
 * traced only around their exec; see programs.h for those that stay so. */
#pragma once

#include "checkers/checkers.h"

typedef struct {
    const Run *run;
    Checkers *checkers;
    ProbeHandlers handlers;
    GHashTable *early_stops; /* by tid: those of threads whose creation we have yet to hear of */
    GHashTable *execs;       /* see execs.h */
    int stopped_by;     /* the job-control signal that has stopped the command; 0 while it runs */
    uint64_t set_up_at; /* when --watch had its first probes in place, as a process start time */
    bool releasing;     /* some process is waiting to be let go */
} Tracer;

Tracer tracer_new(const Run *run, ProbeHandlers handlers);
void tracer_clear(Tracer *tracer);

/* These return whether there was a stop. The first collects those that are ready. */
bool tracer_dispatch_ready(Tracer *tracer);
bool tracer_dispatch_queued(Tracer *tracer);
/* Takes on the processes whose creator died before it could tell of them. */
void tracer_adopt_orphans(Tracer *tracer, int64_t older_than_us);

/* For the events that have nothing but a type. */
static inline void tracer_announce(const Tracer *tracer, Thread *thread, EventType type)
{
    checkers_on_event(tracer->checkers, thread, &(Event){.type = type});
}
