/* What has happened to a thread. Events come from probes and from the supervisor, in an order that
 * respects causality, and go to the thread's history and to every checker. */
#pragma once

#include "base/address.h"
#include "base/locks.h"

#include <stddef.h>

typedef struct LockType LockType;

/* A lock, as one call took it or asked for it. */
typedef struct {
    Address lock;
    const LockType *type;
    uint64_t tag; /* tells it from other locks that have had its address */
    StackId site;
    ObjectKind kind;
    LockMode mode;
    bool tried;    /* the call could not have waited */
    bool untagged; /* the tag is a stand-in, so the lock is known by its address alone */
    bool shared, writer_first;
    bool across_create; /* it was held already when its thread last created another */
} Hold;

typedef enum { MISUSE_FREE_UNLOCK, MISUSE_FOREIGN_UNLOCK, MISUSE_HELD_DESTROY } Misuse;

typedef enum {
    EVENT_HOLD,        /* `object` is held at `depth`, and nothing above it */
    EVENT_REQUEST,     /* it asks for `object` at `stack`, while `depth` locks are held */
    EVENT_RETIRE,      /* the lock at this address has ended */
    EVENT_MISUSE,      /* of `object`, at `stack` */
    EVENT_BARRIER,     /* it arrives at `object` */
    EVENT_CREATE,      /* it calls pthread_create at `stack` */
    EVENT_JOIN,        /* it begins a join, which has returned by its next event */
    EVENT_UNSEEN_HOLD, /* it has let go of a lock that it took before recording began */
    EVENT_START_GATE,  /* it asks for `object`, which was held when it was created */
    EVENT_TIMER,
    EVENT_ACQUIRE, /* these two come only if the probes were asked for every event */
    EVENT_RELEASE,

    EVENT_THREAD_START, /* a traced thread is at a stop */
    EVENT_SPAWN,        /* it has just made a thread or a process */
    EVENT_FORK,         /* it is the first thread of a copy of `parent` */
    EVENT_CODE_LOADED,  /* its program has the libraries that it starts with, or has loaded more */
    EVENT_DETACH,       /* it is at its last ptrace stop */
} EventType;

typedef struct {
    EventType type;
    uint64_t sequence; /* rises within a process and its forks */
    Hold object;
    StackId stack;
    union {
        size_t depth;
        Misuse misuse;
        uint32_t barrier_capacity;
        struct {
            Address thread_handle;
            int clock;
            int64_t deadline_us; /* 0 if there is none */
        } join;
        struct {
            int32_t id; /* a POSIX timer's, or ALARM_TIMER */
            int64_t delay_us, interval_us;
        } timer;
        struct AddressSpace *parent;
    };
} Event;

/* The top half of a tag is the sequence number at the lock's first use. */
enum { TAG_BIRTH_SHIFT = 32 };
