/* Works out the shell command that shows the threads of a JVM or the goroutines of a Go program. */
#pragma once

#include "report/managed.h"
#include "symbolize/elf/layout.h"

/* `core` is the path of the core, or NULL for a live process. The caller frees the command. */
ManagedProcess dump_command_for(ManagedRuntime runtime, Layout *layout, const char *core);
