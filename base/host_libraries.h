/* What dlwatch takes from the shared libraries of the machine that it runs on. The static build
 * may load none, so it links scripts/portable/host_libraries.c in place of host_libraries.c. */
#pragma once

#include <stdbool.h>

bool host_libraries_can_be_loaded(void);
/* Our own C library serves as the list of what C libraries export. */
bool host_libc_exports(const char *name);
