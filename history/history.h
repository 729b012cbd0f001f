/* Turns the recorder's events into the analyses' terms, and keeps what reports later ask about. */
#pragma once

#include "analysis/start_gates.h"
#include "supervisor/session.h"

/* Two views of happens-before: lock hand-offs order data, but not the locks themselves. */
typedef enum { FOR_ORDERS, FOR_DATA, CLOCK_USES } ClockUse;

enum { BARRIERS_REMEMBERED = 4 };

/* One thread's past. It outlasts the thread, for whoever joins it. */
struct ThreadHistory {
    ThreadIdentity *identity;
    Timeline *timelines[CLOCK_USES]; /* FOR_DATA is NULL without --race */
    HoldStack *holds;
    StartGates start_gates;
    Acquisition request; /* its latest new order */
    StackId next_child_stack;
    Address barriers[BARRIERS_REMEMBERED];
    struct {
        ThreadHistory *other; /* the call has begun; it has returned by the thread's next event */
        int clock;
        int64_t deadline_us;
    } joining;
    int64_t ended_us;  /* monotonic; 0 while it runs */
    Address acquiring; /* for --race */
    Op acquiring_op;
};

/* What a Space stands for: memory in which its addresses, plus `base`, can be read and named. */
typedef struct {
    AddressSpace *memory;
    uint64_t base;
    GHashTable *barriers;
} NamespaceOrigin;

typedef struct {
    Address lock;
    ObjectKind kind;
    LockMode mode;
    StackId site;
    uint64_t tag;
} KnownHold;

typedef struct {
    pid_t tid, local_tid;
    char name[THREAD_NAME_SIZE];
    GArray *holds; /* of KnownHold */
    Address barriers[BARRIERS_REMEMBERED];
} EndedThread;

typedef struct {
    Misuse kind;
    uint64_t tag;
    StackId stack;
    pid_t tid;
    bool is_handed_off;
} MisuseRecord;

struct History {
    LockNamespace *space;
    GHashTable *joinable; /* pthread_t -> Life */
    GHashTable *misuses;  /* lock -> Misused */
    GQueue ended;         /* the latest EndedThread, and earlier ones that left a lock held */
};

/* `parent` is the memory that this one was forked from, or NULL. */
History *history_new(AddressSpace *memory, const AddressSpace *parent);
void history_free(History *history);
void history_add_thread(Thread *thread);
bool history_on_event(void *thread, const Event *event);

ThreadHistory *life_new(const Thread *thread, ThreadHistory *creator);
/* The creator is stopped in its clone call, and has a track. */
void life_pass_on_start_gates(Thread *creator, ThreadHistory *child);
/* Completes a join or the wait at a start gate that the thread has come back from. */
void life_catch_up(ThreadHistory *history);
void life_end(Thread *thread, const char *name);

/* The locks that a thread really holds, oldest first, as KnownHolds. `awaited` is the lock that it
 * is known to be waiting for, or NULL. */
GArray *history_holds(const Thread *thread, Address awaited, Address sp);
/* The lock at the top of its stack of holds and requests; NULL if there is none. */
Address history_latest_lock(const Thread *thread, ObjectKind *kind);
/* NULL if its exit was not seen, or has been forgotten. */
const EndedThread *history_departed(const AddressSpace *memory, pid_t local_tid);
const MisuseRecord *history_misuse(const AddressSpace *memory, Address lock);
LockId history_lock_id(AddressSpace *memory, Op op, Address address, uint64_t tag,
                       uint64_t sequence);

/* For a TreeSample. */
void history_find_holders(const ProcessSample *sample, Address lock, GArray *holders);
bool history_is_handed_off(const ProcessSample *sample, Address lock);
