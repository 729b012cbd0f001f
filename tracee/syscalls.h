/* What dlwatch knows about the system calls that threads sleep in. */
#pragma once

#include "base/locks.h"
#include "tracee/proc.h"

#include <sys/syscall.h>

/* Headers before Linux 5.16 lack it. It has this number on every processor. */
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

typedef enum {
    ON_DESCRIPTOR = 1,   /* its first argument */
    RESTARTS_UNSEEN = 2, /* a ptrace stop leaves no trace on it */
    MAY_WRITE_SHORT = 4, /* such a stop can end it part of the way through */
    FAILS_AT_STOP = 8,   /* such a stop ends it with EINTR */
    FAILS_IF_SOCKET_IS_TIMED = 16,
} SyscallFlags;

typedef struct {
    const char *name;
    unsigned flags;
    ObjectKind kind; /* what it may be waiting for, futexes apart */
    LockMode mode;
    int number;
} Syscall;

/* NULL unless the thread is blocked in a call that is known. */
const Syscall *syscall_in(const ProcCall *call);
