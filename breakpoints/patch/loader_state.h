/* A program that refers to glibc's _r_debug has its own copy of it. Before 2.35 the loader updates
 * only that copy, once it has made it, and later releases only the original. The other one says for
 * ever that libraries are being added. */
#pragma once

#include "symbolize/elf/layout.h"

/* If so, the recorder cannot tell by one word whether the list of libraries is settled. */
bool loader_state_is_copied(Layout *layout);
/* `original` is the loader's own r_state. */
bool loader_state_is_settled(Layout *layout, Address original);
