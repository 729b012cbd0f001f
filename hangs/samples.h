/* What the threads of some processes are doing. The same scene serves a launch, an attach and a
 * core, and it is read without stopping anything that sleeps. */
#pragma once

#include "hangs/proof.h"
#include "history/timers.h"
#include "runtimes/wait.h"
#include "tracee/core/core.h"
#include "tracee/ptrace/pause.h"

typedef struct SeenProcess SeenProcess;

typedef struct SeenThread {
    pid_t tid;
    SeenProcess *process;
    ProcCall call;
    int64_t since_us; /* first seen in this call */
    CallFile call_file;
    bool settled; /* seen in it twice; only then are the status and the wait read */
    ProcStatus status;
    Wait wait;
    uint64_t wakeups; /* found to have happened while it kept going back to the same call */
    uint64_t
        signals; /* delivered since its status was read; each wakes it without ending its wait */
    bool overlooked;       /* the last glance found it in a handler, as far as we can tell */
    MachineState *machine; /* from a core, or the last time that it was caught running */
    GArray *frames;        /* the LiveFrames of that time */
    bool spinning;         /* it was caught at the same place again */
    Address spun_on;       /* the spinlock that it was last caught waiting for, and since when */
    int64_t spun_since_us;

    /* Kept while it stays in the call. */
    bool reported, stall_reported;
    int64_t dismissed_until_us;

    /* Worked out by links.h for each look. */
    uint32_t index;
    GPtrArray *blockers; /* SeenThreads that it is known to wait for */
    bool blockers_hold;
    pid_t absent_owner; /* one that is in no watched process */
    const char *doubt;  /* what dlwatch cannot see, that could end the wait */
    Proof proof;
} SeenThread;

struct SeenProcess {
    pid_t pid;
    Layout *layout;
    void *owner;
    SeenProcess *parent; /* set by whoever arranges the scene; it comes before its children */
    GPtrArray *threads;  /* by id; without zombies */
    uint64_t cpu_time;
    bool at_rest; /* nothing has run since every thread was settled */
    bool foreign; /* its system calls have other numbers, so its waits are not read */
    bool traced, dumped;
    bool has_all_threads;   /* its tracer clears this when one starts or ends */
    bool may_have_handlers; /* in a core, which does not record them */
    bool is_orphan;         /* `parent` is only its nearest watched ancestor */
    bool has_signal_sets;
    SignalSet caught, ignored;
    GArray *posix_timers;   /* of ProcTimer, as of the last study; may be NULL */
    const Timers *timers;   /* what probes have seen of them; may be NULL */
    bool probed_from_start; /* so no alarm and no hold has gone unseen */
    /* In the child of a raw clone, glibc goes on writing the parent's id into locks. */
    enum { LEADER_ID_UNCHECKED, LEADER_ID_KNOWN, LEADER_ID_UNKNOWN } leader_id_state;
    pid_t leader_id;
    uint32_t index;
};

SeenProcess *seen_process_new(pid_t pid, Layout *layout, void *owner);
SeenProcess *seen_process_from_core(const Core *core, Layout *layout, void *owner);
void seen_process_free(SeenProcess *process);

/* Cheap: one read for each thread, and none while the process's CPU clock stands still. Returns
 * whether anything may have changed. */
bool seen_process_glance(SeenProcess *process, int64_t now_us);
/* These read every thread, and then every wait, afresh. Study all processes before decoding any:
 * a thread that is unchanged afterwards has slept through all the reading of objects. */
void seen_process_study(SeenProcess *process, int64_t now_us);
void seen_process_decode(SeenProcess *process);
/* Keeps the registers of a sleeping thread, if it is still in the same call. */
void seen_thread_note_machine(SeenThread *thread, const Paused *paused);
/* Whether a thread that was running has slept since; if it can, this notes where. */
bool seen_thread_catch_napping(SeenThread *thread, int64_t now_us);
/* Takes the stack of a running thread that has been paused. */
void seen_thread_sample(SeenThread *thread, const MachineState *machine, bool in_spin_lock,
                        int64_t now_us);
/* Whether the thread has not run since it was last studied. */
bool seen_thread_is_unchanged(const SeenThread *thread);
/* Whether the process still has no thread that was not studied. */
bool seen_process_is_complete(const SeenProcess *process);

/* Whether an owner that was not among the threads is gone, as opposed to just started. */
bool seen_owner_is_gone(const SeenThread *waiter);

/* Whether every thread has been in an untimed futex wait since then. */
bool seen_process_is_asleep_in_futexes(const SeenProcess *process, int64_t since_us);

/* Whether any of its code calls pthread_cancel, or may. It opens every module. */
bool seen_process_uses_cancellation(const SeenProcess *process);

SeenThread *seen_thread_by_id(const SeenProcess *process, pid_t tid);
