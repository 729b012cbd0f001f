/* The event loop. */
#pragma once

#include "supervisor/session.h"

/* Returns once the command has ended, or the session is over for another reason. */
void loop_run(Session *session);
