/* Decodes waits on the kernel's own objects: System V semaphores, and sets of futexes. */
#pragma once

#include "runtimes/wait.h"

bool kernel_is_wait(const ProcCall *call);
/* Its kind is OBJECT_NONE if the call's arguments cannot be read. */
Wait kernel_decode(Target *target, const ProcCall *call);
