/* These functions tell the program's own code from the C library, runtimes and standard
 * wrappers. */
#pragma once

#include "symbolize/elf/module.h"

/* The C library with its loader, and the vdso. */
bool library_is_libc(Module *module);
/* Those, and the runtimes of languages and sanitizers. */
bool library_is_runtime(Module *module);
/* The C library's part of a static program, going by the symbols of `symbols`. */
bool library_is_static_libc(Module *module, Module *symbols, uint64_t offset);
/* Takes a symbol, or a qualified C++ name. */
bool library_owns_name(const char *name);
bool library_owns_source(const char *path);
