/* Defines the result of --contention, and renders it as text and as folded stacks. Its strings may
 * come from the target, unchecked. Times waited are summed over threads. */
#pragma once

#include "report/finding.h"

/* Where a waiter was, or what a holder was doing, during a share of the time waited. */
typedef struct {
    int64_t waited_us;
    const Trace *stack;        /* may be NULL */
    const char *call, *thread; /* of a holder; `call` is NULL if it was running */
    const Trace *taken;        /* where a running holder took the lock; may be NULL */
} ContentionShare;

typedef struct {
    FindingObject *object;
    const char *program;
    int64_t waited_us, longest_us;
    uint64_t samples;
    unsigned most_waiters;
    GArray *waiters, *holders; /* of ContentionShare, largest first; the rest is unknown */
} ContendedLock;

typedef struct {
    Finding *subject; /* the first process, and the locks' objects */
    int64_t elapsed_us;
    uint64_t rounds;
    int64_t waited_us;       /* for all locks, those that there was no room to list included */
    int64_t unrecognized_us; /* in futex waits that may or may not be for locks */
    GArray *locks;           /* of ContendedLock, longest total first */
} Contention;

/* The caller frees these. */
char *contention_text(const Contention *contention, bool unfold, bool color);
char *contention_folded(const Contention *contention);
char *contention_message(const Contention *contention);
