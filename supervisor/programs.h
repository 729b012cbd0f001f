/* Gives each program its probes, at its exec or while it runs, and decides whether it stays traced.
 */
#pragma once

#include "supervisor/tracer.h"

/* `stop` is NULL for a process that is running. */
void programs_plant_probes(const Tracer *tracer, Process *process, Stop *stop);
/* For the child of a fork. Its first thread, if it has none yet, is made here. */
void programs_fork_probes(const Tracer *tracer, Process *process, ForkPoint *fork);
/* Has the next calls of programs_attach_running() try to plant them. */
void programs_attach_soon(Process *process);
/* Makes one try for each process that is waiting for it, and returns whether any still is. Those
 * whose exec went unseen join them, and those whose recorder has run out of memory are given up. */
bool programs_attach_running(const Tracer *tracer);

/* Whether the process would die at its next lock call or access without a tracer. */
bool programs_need_tracer(const Tracer *tracer, const Process *process);
/* That, or its children could not be found otherwise. */
bool programs_stay_traced(const Tracer *tracer, const Process *process);
/* For a process that stays traced. */
void programs_set_trace_options(const Tracer *tracer, Process *process, pid_t stopped_tid);
