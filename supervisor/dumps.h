/* Has each JVM and Go program of a command that timed out print its own dump. */
#pragma once

#include "supervisor/tracer.h"

/* Does nothing unless run_wants_dumps(). The tree must be killed next: parts of it are left
 * stopped. */
void dumps_request(Tracer *tracer);
