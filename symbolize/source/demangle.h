/* C++ and Rust symbols as people write them. */
#pragma once

#include <stdbool.h>

/* An interned name without the suffix of a compiler's clone, such as .cold or .isra.0. A C++
 * function keeps its parameter list if asked, and never its return type. */
const char *demangle_function(const char *symbol, bool with_parameters);
bool demangle_is_rust(const char *symbol);
