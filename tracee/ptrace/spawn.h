/* What a clone, fork or vfork has made. */
#pragma once

#include "tracee/ptrace/stops.h"
#include "tracee/target.h"

typedef struct {
    pid_t tid; /* 0 if the creator has been killed since */
    bool is_thread, is_sibling;
    bool shares_memory, suspends_parent, own_thread_pointer;
    MachineState creator;
} Spawn;

Spawn spawn_read(const Stop *stop, Target *creator);
