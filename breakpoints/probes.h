/* Probes are the patches on a program's lock functions, and the recorder that they lead to. This is
 * the only header of breakpoints/ that other layers include. */
#pragma once

#include "base/event.h"
#include "breakpoints/query.h"
#include "symbolize/elf/layout.h"
#include "tracee/ptrace/stops.h"

typedef struct Probes Probes;             /* those of one address space */
typedef struct ThreadProbes ThreadProbes; /* one thread's part of them */
/* Their owners, which are only passed back to the handlers. */
typedef struct AddressSpace AddressSpace;
typedef struct Thread Thread;

typedef struct {
    QueryKind kind;
    uint64_t arguments[2]; /* of the hooked call */
    const LockType *type;  /* of the lock that it asks for; NULL in any other call */
    Registers caller;      /* with the stack pointer just above the return address */
} Query;

typedef enum { REPLY_YES, REPLY_NO, REPLY_LATER } Reply;

typedef struct {
    News (*on_event)(void *context, Thread *thread, const Event *event);
    Reply (*on_query)(void *context, Thread *thread, const Query *query);
    /* Returns whether it could tell which thread that is, and has given it probes. */
    bool (*on_unknown_thread)(void *context, AddressSpace *space, Address handle);
    void (*on_code_loaded)(void *context, AddressSpace *space);
    /* Something will go unwatched. */
    void (*on_blind)(void *context, AddressSpace *space, const char *what);
    void *context;
    /* May be NULL. A hold or request will soon be delivered. Returns whether such hints help. */
    bool (*on_upcoming)(Thread *thread, size_t depth, Address lock, LockMode mode);
} ProbeHandlers;

typedef struct {
    const ProbeHandlers *handlers;
    bool may_jump, may_trap; /* with both, int3 is used where the recorder cannot be mapped */
    bool will_retry;         /* so a failure is not worth a remark yet */
    bool every_event, steered, second_stack;
    bool orders_off;        /* only holds are recorded */
    unsigned trace_options; /* what the threads are traced with */
} ProbeSettings;

/* `stop` is the exec stop, which this updates, or NULL for a process that is running. Returns NULL,
 * having told the handler why if that leaves us blind. */
Probes *probes_new(Layout *layout, const ProbeSettings *settings, Stop *stop, AddressSpace *owner);
/* Whether a forked child got the patches, as opposed to leaving before they were all in place. */
bool probes_were_inherited(const Probes *parent, Target *child);
/* For the child of a fork, at its first stop. On failure the child runs on unrecorded. */
Probes *probes_fork(Probes *parent, Layout *layout, unsigned trace_options, Stop *stop,
                    AddressSpace *owner);
/* Call at every fork: even one that gets no probes has the shared memory. */
void probes_note_fork(Probes *parent);
/* Restores the code. Threads that have hit an int3 already still need probes_on_signal(). */
void probes_remove(Probes *probes);
/* Delivers the last events first. */
void probes_free(Probes *probes);
void probes_set_trace_options(Probes *probes, unsigned options);

typedef struct {
    bool active;        /* there are probes, and they have not been removed */
    bool from_start;    /* no call was made before they were in place */
    bool uses_traps;    /* the target would die without its tracer */
    bool sees_locks;    /* the threads library is hooked */
    bool awaits_loader; /* the program has yet to load its libraries */
    uint64_t sequence;  /* of the latest event that has been delivered */
} ProbeStatus;

/* `probes` may be NULL. */
ProbeStatus probes_status(const Probes *probes);
/* Whether `pc` lies in the spinlock loop, where it was or where it has been moved to. */
bool probes_in_spin_lock(const Probes *probes, Address pc);

typedef struct {
    Address handle;
    pid_t local_tid;
    Stop *stop;                 /* NULL if it is not at one */
    const ThreadProbes *forker; /* whose holds it inherits; may be NULL */
    Address start_gates[START_GATES];
} NewThread;

/* NULL if there is no room; the thread then goes unrecorded. */
ThreadProbes *probes_add_thread(Probes *probes, const NewThread *thread, Thread *owner);
/* The thread is stopped in a call that has made a thread or a process. For a thread, this gives the
 * Holds that the new one may have to wait for. */
GArray *probes_note_spawn(ThreadProbes *creator, bool is_thread);
void probes_end_thread(ThreadProbes *thread);
/* Its id in its own pid namespace, and its pthread_t. */
pid_t probes_thread_id(const ThreadProbes *thread);
Address probes_thread_handle(const ThreadProbes *thread);

typedef struct {
    Address only;    /* NULL for every lock */
    Address awaited; /* what the thread is known to be waiting for, and so does not hold */
    Address sp;      /* NULL if it is not known */
} HoldFilter;

/* The locks that a thread really holds, oldest first, as Holds. `thread` may be NULL. */
GArray *probes_holds(ThreadProbes *thread, HoldFilter filter);
/* The lock that it last asked for, if it has not let go of it. `is_held` may be NULL. */
bool probes_latest_request(ThreadProbes *thread, Hold *request, bool *is_held);

/* Delivers every event that is waiting. Call it before relying on a thread's history. */
void probes_flush(void);
/* The same for one thread, and for those whose events may have to come first. */
void probes_flush_thread(const ThreadProbes *thread);
/* Replies to the queries that have come. Returns whether there were any. */
bool probes_serve(void);
/* Ends the wait of a thread that got REPLY_LATER; does nothing to any other. */
void probes_reply(ThreadProbes *thread, bool yes);
bool probes_is_waiting(const ThreadProbes *thread);
/* Readable when there are queries. While polling is on it stays quiet, which spares the recorder a
 * system call, and probes_have_queries() has to be asked. */
int probes_wakeup_fd(void);
void probes_set_polling(bool polling);
bool probes_have_queries(void);
/* Whether some recorder is under a seccomp filter, and so cannot wake us. */
bool probes_need_polling(void);
/* For a collection; see symbolize/collect.h. */
void probes_mark_code(void);
/* Call at every sweep. */
void probes_note_sleeps(void);
/* For a thread that is stopped in a timed sleep. Never too long; 0 if it is in no such call. */
int64_t probes_time_asleep(const ThreadProbes *thread, pid_t tid);

typedef enum {
    SIGNAL_IS_THEIRS,
    SIGNAL_WAS_OURS,     /* the stop now carries no signal */
    SIGNAL_KEEP_WAITING, /* likewise, and the handler said REPLY_LATER */
} SignalVerdict;

SignalVerdict probes_on_signal(Probes *probes, Stop *stop);
