/* Borrows a stopped thread to make system calls. Should dlwatch die half way, the thread finishes
 * the call, takes its registers back from its stack and goes on. */
#pragma once

#include "tracee/ptrace/stops.h"
#include "tracee/target.h"

typedef struct {
    Target *target;
    Stop *stop;
    unsigned trace_options;
    Address stub;
    uint8_t covered[SYSCALL_STUB_SIZE];
    MachineState own;
    Address frame; /* NULL while the thread has its own registers */
    bool filtered, lost;
} Remote;

/* `stub` is unused executable memory. Fails if a seccomp filter might punish our calls. */
bool remote_begin(Remote *remote, Target *target, Stop *stop, unsigned trace_options, Address stub);
/* The kernel's result: -errno on failure. */
int64_t remote_call(Remote *remote, int number, const uint64_t arguments[SYSCALL_ARGUMENTS]);
#define REMOTE_CALL(remote, number, ...)                                                           \
    remote_call(remote, number, (const uint64_t[SYSCALL_ARGUMENTS]){__VA_ARGS__})
/* Updates the stop, which the caller then resumes as usual. */
void remote_end(Remote *remote);

/* Whether the thread has a seccomp filter that we do not know to allow our calls. */
bool remote_is_filtered(pid_t tid);
bool remote_status_is_filtered(pid_t tid, const ProcStatus *theirs);
