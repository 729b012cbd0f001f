/* dlwatch stands where the command would, so signals and job control have to pass through it. */
#pragma once

#include "run/run.h"

#define WITNESS_NAME "signal-witness"

/* Remembers what the command is to inherit, and blocks signals: all if an event loop will serve
 * them, else those that a failed write raises. */
void signals_init(bool has_loop);
/* In the command's process, before exec. */
void signals_restore(void);
int signals_fd(void);

/* Starts the helper that tells a signal to our process group from one to us alone. */
void signals_start_witness(char *const *argv);
void signals_end_witness(void);
/* Whoever kills dlwatch means to kill the command, so the witness does that; NULL calls it off. */
void signals_kill_with_us(const Process *command);
/* The witness, or a child that we had before we started any. */
bool signals_is_bystander(pid_t pid);

/* Passes on what has arrived; when attached, ends the run instead. */
void signals_serve(const Run *run);
/* Stops us, as this job-control signal has stopped the command. */
void signals_mirror_stop(const Run *run, int signo);
/* Stops a process for a debugger, in a way that survives our exit. */
void signals_leave_stopped(const Run *run, const Process *process);
/* Dies as the command did. */
void signals_die_of(int signo);
