/* When to look for hangs, and what to do about one. */
#pragma once

#include "supervisor/session.h"

enum { FIRST_SWEEP_US = 20000 };

/* The routine look; it sets the time of the next. */
void hangs_sweep(Session *session);
void hangs_time_out(Session *session);
/* -p and --core. */
void hangs_look_once(Session *session);
/* The process is about to exit normally, so nobody will pass it a baton any more. */
void hangs_look_at_exit(Process *process);

/* Reports what a solved scene proves at such an exit. */
void hangs_report_at_exit(Session *session, const TreeSample *tree, bool proven);
