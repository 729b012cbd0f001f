/* Opens a core file, from the kernel or gcore, as a Target. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"
#include "tracee/proc.h"
#include "tracee/target.h"

typedef struct {
    pid_t tid;
    MachineState machine;
    SignalSet blocked;
} CoreThread;

typedef struct {
    Target *target;
    GArray *threads; /* of CoreThread */
    char *name, *command_line;
    GPtrArray *missing_files; /* paths of mapped code that is gone or has changed since the dump */
} Core;

/* `program` may be NULL. Refuses a truncated or foreign core, and a program that does not match. */
Error *core_open(const char *path, const char *program, Core *core);
void core_close(Core *core);
