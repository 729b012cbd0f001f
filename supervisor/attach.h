/* Runs over processes that we did not start. A failure is recorded in the outcome. */
#pragma once

#include "supervisor/tracer.h"

/* For -p, with or without --watch. */
void attach_process(Tracer *tracer);
void attach_core(Tracer *tracer);
