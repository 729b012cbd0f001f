/* Finds the call for whose sake a lock is taken, from machine code alone. A function that takes a
 * lock and has no way to release it does so for its caller, whatever it is called. */
#pragma once

#include "symbolize/elf/module.h"

/* Text that is equal for stacks which agree up to that call, in any program that has the same
 * code. It starts with the function that makes it. NULL if the stack ends before that. */
char *lock_site_key(const Place *places, size_t count);
/* The same in every process that loads the file: a build id, or else a path. */
char *module_identity(const Module *module);
