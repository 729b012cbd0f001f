/* Why the kernel will not let us trace or read a process, and what to do about it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

Error *refusal_explain(pid_t pid, int cause, bool is_our_child);
