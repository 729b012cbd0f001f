/* Works out what a thread waits for in a system call on a descriptor. */
#pragma once

#include "runtimes/wait.h"
#include "tracee/syscalls.h"

Wait wait_on_descriptor(Target *target, pid_t tid, const ProcCall *call, const Syscall *known);
/* The path, as the program gave it, if the call is an open of a FIFO; otherwise NULL. */
char *wait_opening_fifo(Target *target, pid_t tid, const ProcCall *call);
