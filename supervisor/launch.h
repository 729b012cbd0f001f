/* Starts the command, and watches it to the end of the run. */
#pragma once

#include "supervisor/tracer.h"

void launch_run(Tracer *tracer, char *const *own_argv);
