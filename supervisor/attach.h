/* Processes that we did not start. Failures are left in the session. */
#pragma once

#include "supervisor/session.h"

void attach_look(Session *session);
void attach_watch(Session *session);
void attach_core(Session *session);
