/* The processes and threads that a run watches. The tree alone frees them, and announces each end
 * first, so that nobody is left with a pointer. */
#pragma once

#include "run/address_space.h"

typedef struct ProcessTree ProcessTree;
typedef struct Process Process;

/* Only a thread that is traced or recorded has one of these. The end of one that is not traced is
 * noticed late. */
struct Thread {
    pid_t tid; /* negative if it was in a pid namespace, and ended before we could look it up */
    Process *process;
    ThreadProbes *probes; /* NULL unless it is recorded */
    ThreadHistory *history;
    Thread *lender; /* the thread whose stack and records a traced vfork child is using */
    pid_t vfork_child;
    bool detached;
    Stop *kept_stop; /* while it is at an int3, waiting for a reply */
};

typedef enum { TRACE_NONE, TRACE_ON, TRACE_TO_RELEASE, TRACE_RELEASING } TraceState;

struct Process {
    ProcessTree *tree;
    pid_t pid, parent;
    pid_t local_pid;      /* in its own pid namespace; 0 until that is needed */
    uint64_t birth;       /* rises from parent to child */
    uint64_t start_time;  /* while it is not traced, this tells it from a successor with its pid */
    uint64_t searched_at; /* its CPU time when its threads and children were last listed */
    AddressSpace *space;
    GHashTable *threads; /* a set of Threads */
    bool is_unexamined;  /* its program was found running, and may be without probes */
    TraceState trace_state;
    unsigned trace_options;
    size_t attached;    /* the threads that a release has yet to reach */
    bool follows_calls; /* it is traced only to see its exec, and must not be for some */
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
    GPtrArray *outside_pipes;    /* the interned names of inherited pipes and sockets */
    struct Discovery *discovery; /* see discovery.h; NULL if the run is a single check */
};

ProcessTree *tree_new(History *history, TreeListener listener);
void tree_free(ProcessTree *tree);
Process *tree_process(const ProcessTree *tree, pid_t pid);
Thread *tree_thread(const ProcessTree *tree, pid_t tid);
/* Parents before children. */
GPtrArray *tree_in_order(const ProcessTree *tree);
/* Finds or adds a process that is known to belong, and with it any ancestors that link it to the
 * tree. NULL if it has gone. */
Process *tree_adopt(ProcessTree *tree, pid_t pid);

/* Takes over the reference to the address space; with NULL, the process gets a new one. */
Process *process_new(ProcessTree *tree, pid_t pid, pid_t parent, AddressSpace *space);
/* Ends its threads, and gives it a new address space. */
void process_leave_space(Process *process);
void process_end_threads(Process *process);
void process_end(Process *process);
/* Does nothing if its pid has gone to another process. */
void process_signal(const Process *process, int signo);

/* Whether its pid still leads to it, if only to its zombie. In doubt, it does. */
bool process_exists(const Process *process);

/* Takes over the history; with NULL, it gets one that comes after nothing. */
Thread *thread_new(Process *process, pid_t tid, ThreadHistory *history);
/* Takes over a history in the place of one that has no events yet. */
void thread_set_history(Thread *thread, ThreadHistory *history);
/* Ends the wait of a thread whose query got REPLY_LATER. */
void thread_reply(Thread *thread, bool yes);
/* Ends its probes and its history, and gives it a history that nothing will use. */
void thread_end_probes(Thread *thread);
/* Its events must have been delivered. `is_alone`: the rest of its program goes on. */
void thread_end(Thread *thread, bool is_alone);
/* Adds a thread of the history to a finding, under its latest name. */
FindingThread *tree_add_to_finding(const ProcessTree *tree, ThreadIdentity *identity,
                                   Finding *finding);
