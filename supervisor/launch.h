/* Runs a command to its end. */
#pragma once

#include "supervisor/session.h"

/* Failures are left in the session. `again` says that the command may have to be run once more. */
void launch_run(Session *session, char *const *own_argv, bool again);
