/* One run from start to finish: of a command, of an attachment, or over a core. */
#pragma once

#include "run/outcome.h"

typedef struct Session Session;

/* `own_argv` is dlwatch's, which a helper process wipes its copy of. */
Session *session_new(const Options *options, Report *report, char *const *own_argv);
/* Watches until the outcome says to stop, lets go of what is left, and has the checkers finish. */
const Outcome *session_run(Session *session);
/* dlwatch need not wait for this when it is about to exit. */
void session_free(Session *session);
