/* What the decoders of futex waits share. An operation and a value alone are ambiguous, so each
 * checks the object too, and the frames where they have names. */
#pragma once

#include "runtimes/wait.h"

typedef struct {
    Layout *layout;
    Target *target;
    const ProcCall *call;
    const MachineState *machine; /* may be NULL */
    Address word;
    int command;
    uint32_t value;
    bool shared;
    bool from_libc; /* for certain, as symbols say so */
    GArray *frames; /* the innermost few, once asked for */
} Futex;

const GArray *futex_frames(Futex *futex);
/* Whether one of the C library's frames has a name that contains this. */
bool futex_called_from(Futex *futex, const char *part);
/* The words just above the stack pointer, which belong to the C library's frames. */
GArray *futex_stack_words(const Futex *futex);

/* The same, after the registers that survive a call; needs the machine state. */
GArray *futex_saved_words(const Futex *futex);

static inline uint32_t futex_read(const Futex *futex, Address object, int offset)
{
    return target_read_u32(futex->target, address_add(object, offset));
}

/* These fill in the kind, the address and what the object says; false if it is not theirs. */
bool glibc_decode(Futex *futex, Wait *wait);
bool musl_decode(Futex *futex, Wait *wait);

Wait futex_decode(Layout *layout, const ProcCall *call, const MachineState *machine);
bool futex_is_wait(const ProcCall *call);
