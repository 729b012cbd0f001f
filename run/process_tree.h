/* The processes and threads that a run watches. The tree alone frees them, and announces each end
 * first, so that nobody is left with a pointer. */
#pragma once

#include "run/address_space.h"

typedef struct ProcessTree ProcessTree;
typedef struct Process Process;

/* Only a thread that is traced or recorded has one of these. */
struct Thread {
    pid_t tid;
    Process *process;
    ThreadProbes *probes; /* NULL unless it is recorded */
    ThreadHistory *history;
    Thread *lender; /* the thread whose stack and records a vfork child is using */
    pid_t vfork_child;
    bool detached;
    Stop *kept_stop; /* while it is at an int3, waiting for a reply */
};

typedef enum { TRACE_NONE, TRACE_ON, TRACE_TO_RELEASE, TRACE_RELEASING } TraceState;

struct Process {
    ProcessTree *tree;
    pid_t pid, parent;
    uint64_t birth;       /* rises from parent to child */
    uint64_t start_time;  /* while it is not traced, this tells it from a successor with its pid */
    uint64_t searched_at; /* its CPU time when its children were last listed */
    AddressSpace *space;
    GHashTable *threads;     /* a set of Threads */
    uint64_t thread_changes; /* counts their starts and ends */
    TraceState trace_state;
    unsigned trace_options;
    size_t attached; /* the threads that a release has yet to reach */
    bool to_be_stopped;
};

typedef struct {
    void (*on_thread_end)(void *context, Thread *thread);
    void (*on_process_end)(void *context, Process *process);
    void *context;
} TreeListener;

struct ProcessTree {
    History *history;
    TreeListener listener;
    pid_t root;
    GHashTable *processes, *threads; /* by id */
    uint64_t births;
    GPtrArray *outside_pipes; /* the interned names of those that the command inherited */
};

ProcessTree *tree_new(History *history, TreeListener listener);
void tree_free(ProcessTree *tree);
Process *tree_process(const ProcessTree *tree, pid_t pid);
Thread *tree_thread(const ProcessTree *tree, pid_t tid);
/* Parents before children. */
GPtrArray *tree_in_order(const ProcessTree *tree);
/* Adds the children of untraced processes, and drops the untraced that have ended. */
void tree_discover(ProcessTree *tree, bool only_if_active);

/* Takes over the reference to the address space; with NULL, the process gets a new one. */
Process *process_new(ProcessTree *tree, pid_t pid, pid_t parent, AddressSpace *space);
/* Ends its threads, and gives it a new address space. */
void process_leave_space(Process *process);
void process_end_threads(Process *process);
void process_end(Process *process);
/* Does nothing if its pid has gone to another process. */
void process_signal(const Process *process, int signo);

/* `creator` may be NULL. */
Thread *thread_new(Process *process, pid_t tid, ThreadHistory *creator);
/* Its id in its own pid namespace. A `relative`, which may be NULL, spares a read of /proc. */
pid_t thread_local_id(const Thread *relative, pid_t tid);
/* Gives it probes. The start gates are filled in here. */
void thread_record(Thread *thread, NewThread details);
/* Ends the wait of a thread whose query got REPLY_LATER. */
void thread_reply(Thread *thread, bool yes);
/* `name` is its last, or NULL if its whole program is going. */
void thread_end(Thread *thread, const char *name);
/* Adds a thread of the history to a finding, under its latest name. */
FindingThread *tree_add_to_finding(const ProcessTree *tree, ThreadIdentity *identity,
                                   Finding *finding);
