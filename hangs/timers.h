/* Keeps the times at which a process's alarm and POSIX timers are due. /proc does not say, so
 * probes report them. */
#pragma once

#include "tracee/proc.h"

typedef struct Timers Timers;

Timers *timers_new(void);
void timers_free(Timers *timers);

/* `id` is a POSIX timer's, or ALARM_TIMER. A delay of 0 turns it off. */
void timers_set(Timers *timers, int32_t id, int64_t delay_us, int64_t interval_us);
/* An exec keeps the alarm alone. */
void timers_exec(Timers *timers);

typedef struct {
    SignalSet signals; /* that some timer will or may send; 0 if there is no timer */
    int64_t due_in_us; /* the earliest; 0 if that is not known */
} NextTimer;

/* `existing` holds the ProcTimers of the process. Those that send `ignored` signals do not count,
 * and one that was never seen being set may be due at once. `timers` may be NULL. */
NextTimer timers_next(const Timers *timers, const GArray *existing, SignalSet ignored);
