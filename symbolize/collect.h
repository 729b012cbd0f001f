/* A collection frees the modules that no process has loaded any more, with all that is cached about
 * them, and the stacks that pass through them. Stacks that are marked as in use keep their frames.
 */
#pragma once

#include <stdbool.h>

/* Whether enough modules have been opened since the last collection to pay for another. */
bool collection_is_due(void);
/* `mark` calls stack_mark() or module_mark() for all that is in use. No caller may be holding a
 * Namer, or a Module without a reference. This may load debug info. */
void collect(void (*mark)(const void *context), const void *context);
