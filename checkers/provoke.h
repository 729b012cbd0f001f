/* --provoke: runs the command again, and holds threads at a predicted cycle's call sites until the
 * cycle closes. The deadlock that follows is found and reported like any other. */
#pragma once

#include "supervisor/session.h"

void provoke_run(Session *first, char *const *own_argv);

/* A thread is about to make a request that is new to it. */
Reply steering_ask(Steering *steering, Thread *thread);
/* Lets threads go on whose time is up. Returns when to call again. */
int64_t steering_tick(Steering *steering, const Session *session);
