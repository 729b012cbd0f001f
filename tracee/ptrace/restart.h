/* Being traced wakes a thread for our stops and for signals that it ignores. Most system calls
 * restart unnoticed; these functions mend the ones that would return EINTR or write short. */
#pragma once

#include "tracee/ptrace/stops.h"

/* Call at every stop before resuming. If `may_follow`, the result says that the thread must be
 * resumed with PTRACE_SYSCALL. */
bool restart_repair(const Stop *stop, bool may_follow);
/* The part of it that needs no following. */
void restart_mend_early(const Stop *stop);
void restart_forget(pid_t tid);

/* Following a call needs the tracer to stay until it returns. */
void restart_allow_following(bool allowed);
/* A restarted timeout starts over, so we end the call when it is due. Returns the next deadline. */
int64_t restart_expire(int64_t now_us);
/* The threads whose calls are being followed, as a GArray of pid_t. */
GArray *restart_followed(void);

/* What a stop would cost a thread, least first. */
typedef enum {
    COST_NONE,
    COST_IF_TIMED,   /* a socket's timeout would start over */
    COST_IF_IN_CALL, /* it is running, perhaps in the kernel */
    COST_TIMEOUT,    /* its timeout, if it has one, would start over */
    COST_HARM,       /* it could write short */
} StopCost;

StopCost restart_cost(const ProcCall *call);
