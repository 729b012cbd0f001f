/* The event loop: it serves stops, queries and signals, and gives the checkers their ticks. */
#pragma once

#include "supervisor/tracer.h"

/* Returns once the outcome says that the run is over. */
void loop_run(Tracer *tracer);
