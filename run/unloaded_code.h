/* Lets go of unloaded libraries and finished programs. */
#pragma once

#include "run/run.h"

/* Call often, between two turns of the event loop. It seldom has anything to do. */
void run_collect_unloaded_code(const Run *run);
