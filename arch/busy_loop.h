/* Finds out whether a thread is going round a loop that only another thread can end. It follows the
 * thread's code on a copy of its registers, with memory as it is now; nothing is executed. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>

typedef enum {
    CALLEE_OWN,     /* code to follow */
    CALLEE_UNKNOWN, /* it may make progress */
    CALLEE_SLEEP,
    CALLEE_YIELD,
    CALLEE_FAILED_TRY, /* its first argument is a lock that is taken */
} Callee;

typedef struct {
    size_t (*read)(void *context, Address from, void *to, size_t size);
    /* Judges the target of a call or jump, and gives what a failed try returns. */
    Callee (*judge)(void *context, Address function, Address argument, int *result);
    void *context;
} LoopReader;

typedef enum {
    LOOP_NONE,
    LOOP_TRIES,     /* a try call keeps failing */
    LOOP_EXCHANGES, /* an atomic exchange keeps finding a word taken */
    LOOP_WATCHES,   /* it keeps reading a word, and never sleeps */
} LoopKind;

typedef struct {
    LoopKind kind;
    Address word;
} BusyLoop;

/* Whether an address was worked out from a register that is not known. */
bool busy_loop_is_unknown(Address address);

/* Starts at the registers' pc. `result` is that of the call which returns there, or NULL. */
BusyLoop busy_loop_find(const LoopReader *reader, const Registers *registers, const int *result);
