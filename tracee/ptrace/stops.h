/* The stops and deaths of traced threads and children, in the order that they were collected. */
#pragma once

#include "arch/arch.h"
#include "tracee/proc.h"

#include <signal.h>
#include <sys/ptrace.h>

enum {
    FOLLOW_TREE = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC,
};

typedef enum {
    STOP_DEATH,
    STOP_SIGNAL,
    STOP_GROUP,     /* job control */
    STOP_INTERRUPT, /* ours, a new thread's first, or the end of a group stop */
    STOP_SYSCALL,
    STOP_SPAWN,
    STOP_EXEC,
    STOP_EXITING,
} StopKind;

typedef struct {
    pid_t tid;
    StopKind kind;
    int status; /* as wait() gives it */
    int signo;
    char name[THREAD_NAME_SIZE]; /* at a death */
} Stop;

/* Blocks SIGCHLD, which is how waiting gets a deadline. */
void stops_init(void);
/* Queues every stop that is ready, so that a busy thread cannot starve the others. */
void stops_collect(void);
/* Cheap while nothing happens. It may leave some for later, which stops_may_be_ready() then says.
 */
void stops_collect_signalled(void);
/* For whoever else takes a SIGCHLD. */
void stops_note_signal(pid_t sender);
bool stops_may_be_ready(void);
bool stops_next(Stop *stop);
bool stops_queued(void);
void stops_put_back(const Stop *stop);
/* Takes this thread's next stop. A death is left in the queue, and gives false. */
bool stops_await(pid_t tid, int64_t deadline_us, Stop *stop);

long trace_request(int request, pid_t tid, uint64_t data);
unsigned long trace_event_message(pid_t tid);
bool trace_signal_info(pid_t tid, siginfo_t *info);

/* The thread goes on as it would have untraced: with its signal, still stopped by job control, or
 * back in the system call that the stop cut short. */
void stop_resume(const Stop *stop);
/* The same, until it next enters or leaves a system call. */
void stop_resume_to_call(const Stop *stop);
void stop_detach(const Stop *stop);
