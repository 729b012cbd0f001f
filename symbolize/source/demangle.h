/* These functions spell C++ and Rust symbols as people write them. */
#pragma once

#include <stdbool.h>

/* A copy without the suffix of a compiler's clone, such as .cold or .isra.0. */
char *demangle_without_clone_suffix(const char *symbol);
/* A new name without that suffix. A C++ function keeps its parameter list if asked, and never
 * its return type. */
char *demangle_copy(const char *symbol, bool with_parameters);
/* The same, interned for the run. */
const char *demangle_function(const char *symbol, bool with_parameters);
bool demangle_is_rust(const char *symbol);
