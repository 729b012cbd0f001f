/* Ends a stuck process so that it leaves a core, for --on-deadlock=abort. */
#pragma once

#include "run/run.h"

/* The signal goes to `tid`, which a debugger then shows first. Later calls for it do nothing. */
void abort_begin(const Run *run, const Process *process, pid_t tid);
/* Tries harder with those that are overdue. Returns whether any has yet to end. */
bool abort_advance(const Run *run);
