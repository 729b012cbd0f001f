/* A running process as a Target. It stops nothing, and all of them share two descriptors. */
#pragma once

#include "tracee/target.h"

Target *live_target_new(pid_t pid);
/* While its execs are seen, what only an exec changes is read once. */
void live_target_set_followed(Target *target, bool followed);

/* After an exit or exec, the pid no longer leads to this memory; files can still be opened. */
void live_target_end(Target *target);

/* Writes through page protection, as a debugger does. */
bool live_write(Target *target, Address to, const void *from, size_t size);

/* Appends the Mappings in the text of a maps file. */
void live_parse_mappings(const char *text, GArray *mappings);
