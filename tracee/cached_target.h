/* A view of a target that reads each page once, for searches that make many small reads. */
#pragma once

#include "tracee/target.h"

/* It serves reads and mappings only, and must not outlive `source`. */
Target *cached_target_new(Target *source);
