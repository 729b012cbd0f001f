/* Recognises the locks whose order is not checked, as they are inlined or have no hooks. */
#pragma once

#include "symbolize/elf/module.h"

/* Adds the names of the types that a file has or uses, unless they are there already. */
void unchecked_types_add(GPtrArray *names, Module *file);
