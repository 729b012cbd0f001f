/* What the supervisor does about each thing that a recorder tells or asks. */
#pragma once

#include "supervisor/tracer.h"

ProbeHandlers queries_handlers(Tracer *tracer);
