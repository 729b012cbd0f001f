/* Tells the program's own code from the C library, runtimes and standard wrappers. */
#pragma once

#include "symbolize/module.h"

/* The C library with its loader, and the vdso. */
bool library_is_libc(Module *module);
/* Those, and the runtimes of languages and sanitizers. */
bool library_is_runtime(Module *module);
/* Takes a symbol, or a qualified C++ name. */
bool library_owns_name(const char *name);
bool library_owns_source(const char *path);
