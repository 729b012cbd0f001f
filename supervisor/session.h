/* One run of a command, or one attachment: the processes being watched and how it stands. */
#pragma once

#include "analysis/order.h"
#include "breakpoints/probes.h"
#include "cli/options.h"
#include "hangs/tree_sample.h"

typedef struct Session Session;
typedef struct Process Process;
typedef struct AddressSpace AddressSpace;
typedef struct History History;
typedef struct ThreadHistory ThreadHistory;
typedef struct Predictions Predictions;
typedef struct Races Races;
typedef struct RaceWatch RaceWatch;
typedef struct Steering Steering;

/* An address space, from an exec or fork to the next exec or exit. A vfork child shares its
 * parent's. Findings keep a reference, for the names of its frames and locks. */
struct AddressSpace {
    Session *session;
    pid_t pid;
    unsigned processes;
    Target *target;
    Layout *layout;
    char name[THREAD_NAME_SIZE];
    char *command_line;
    bool foreign;          /* 32-bit */
    unsigned probe_tries;  /* how many are left while attaching */
    Probes *probes;        /* NULL if it has none */
    History *history;      /* while it has probes */
    GHashTable *snapshots; /* see glimpses.h; may be NULL */
    RaceWatch *race;
    bool race_decided; /* the variables have been looked for */
};

typedef struct Thread {
    pid_t tid;
    Process *process;
    ThreadProbes *track; /* NULL until its thread pointer is known */
    ThreadHistory *history;
    struct Thread *lender; /* the thread whose stack and records a vfork child is using */
    pid_t vfork_child;
    bool detached;
    bool has_kept_stop; /* it is at an int3, waiting for an answer */
    Stop kept_stop;
} Thread;

typedef enum { TRACE_NONE, TRACE_ON, TRACE_TO_RELEASE, TRACE_RELEASING } TraceState;

struct Process {
    Session *session;
    pid_t pid, parent;
    uint64_t birth;      /* rises from parent to child */
    uint64_t start_time; /* once it is not traced, this tells it from a successor with its pid */
    AddressSpace *memory;
    ProcessSample *sample;
    Timers *timers;
    TraceState trace_state;
    unsigned trace_options;
    GHashTable *threads; /* the set of Threads that are traced */
    size_t attached;     /* those of them that a release has yet to reach */
    bool to_be_stopped;
};

struct Session {
    const Options *options;
    Report *report;
    pid_t root;
    bool launched;
    GHashTable *processes, *threads; /* by id */
    uint64_t births, threads_started;
    GHashTable *early_stops; /* tid -> the Stop of a thread whose creation we have yet to hear of */
    GHashTable *sentries;    /* by tid; see sentries.h */
    GPtrArray *outside_pipes;

    OrderGraph *order;
    GHashTable *shared_files;
    GPtrArray *last_spaces; /* of the processes that ended with the session */
    Predictions *predictions;
    Races *races;
    Steering *steering; /* only in a run that --provoke steers */

    int64_t deadline_us, next_sweep_us, solved_us;
    int64_t last_look_us; /* set by a deadlock that ends the session, to catch others first */
    int stopped_by;       /* the job-control signal that has stopped the command; 0 while it runs */
    unsigned execs;
    bool releasing, over, to_be_killed;
    bool closing; /* everything is being released or killed, so nothing new gets probes */

    bool root_ended;
    int root_status;
    bool deadlocked, timed_out, predicted, interrupted;
    bool provoked; /* --provoke has had its turn, so predictions may be reported */
    Error *failure;
};

static inline Process *process_of(const ThreadSample *thread)
{
    return thread->process->owner;
}

Session *session_new(const Options *options, Report *report, Steering *steering);
/* Only a session that is followed by another needs freeing. */
void session_free(Session *session);

/* A potential deadlock or a race has been reported. */
void session_note_prediction(Session *session);

AddressSpace *memory_new(Session *session, pid_t pid, Target *target);
AddressSpace *space_ref(AddressSpace *memory);
void space_unref(AddressSpace *memory);
/* Reads its name and command line again, if it is still there. */
void space_read_name(AddressSpace *memory);
/* Reads its last events and frees its probes. */
void memory_drop_probes(AddressSpace *memory);
void space_remark_blind(AddressSpace *memory, const char *what);

/* Takes over the reference to the memory. */
Process *process_new(Session *session, pid_t pid, pid_t parent, AddressSpace *memory);
Process *process_find(const Session *session, pid_t pid);
void process_replace_memory(Process *process, AddressSpace *memory);
void process_set_trace_options(Process *process, pid_t stopped_tid);
void process_free(Process *process);
/* Parents before children. */
GPtrArray *processes_in_order(const Session *session);
/* Adds the children of untraced processes, and drops the untraced that have ended. */
void processes_discover(Session *session, bool only_if_active);

/* `creator` may be NULL. */
Thread *thread_new(Process *process, pid_t tid, Thread *creator);
Thread *thread_find(const Session *session, pid_t tid);
/* Its id in its own pid namespace. A `relative`, which may be NULL, spares a read of /proc. */
pid_t thread_local_id(const Thread *relative, pid_t tid);
/* Gives it a record in the recorder. */
void thread_start_track(Thread *thread, uint64_t thread_pointer, pid_t local_tid);
/* `name` may be NULL. */
void thread_free(Thread *thread, const char *name);
