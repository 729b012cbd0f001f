/* With --probe=none nothing tells us of an exit. So a thread whose wait only a baton could end is
 * traced for that one event, and is a deadlock if it is still waiting then. */
#pragma once

#include "supervisor/session.h"

/* Call after each sweep that solved the scene. */
void sentries_post(Session *session, const TreeSample *tree);
void sentries_on_stop(Session *session, const Stop *stop);
void sentries_dismiss(Session *session);
