/* Calls that block until they have moved all their bytes, unless a signal cuts them short. */
#pragma once

#include "arch/arch.h"

#include <sys/types.h>

/* If `cut` is such a call with bytes left to move, gives the call that moves the next of them. */
bool transfer_rest(pid_t tid, const MachineState *cut, MachineState *rest);

/* A socket's SO_RCVTIMEO or SO_SNDTIMEO in microseconds; 0 if it has none, or is no socket. */
int64_t transfer_socket_timeout(pid_t tid, int fd, int option);
