/* Declares what the decoders of futex waits share. An operation and a value alone are ambiguous, so
 * each checks the object too, and the frames where they have names. */
#pragma once

#include "runtimes/wait.h"
#include "symbolize/elf/libc.h"

enum { LARGEST_TID = 1 << 22 };

typedef struct {
    Layout *layout;
    Target *target;
    const ProcCall *call;
    const MachineState *machine; /* may be NULL */
    Address word;
    int command;
    uint32_t value;
    bool shared;
    bool from_libc;           /* for certain, as symbols say so */
    bool by_syscall_function; /* libc's syscall() made it for someone else */
    bool by_libc;             /* possibly */
    GArray *frames;           /* the innermost few, once asked for */
} Futex;

const GArray *futex_frames(Futex *futex);
bool place_is_named(Place place, const char *part);
/* Whether one of the C library's frames has a name that contains this. */
bool futex_called_from(Futex *futex, const char *part);
/* The words just above the stack pointer, which belong to the C library's frames. */
GArray *futex_stack_words(const Futex *futex);
/* As many as this, for libraries with larger frames. */
GArray *futex_stack_reach(const Futex *futex, unsigned count);

/* The stack words, after the registers that survive a call; needs the machine state. */
GArray *futex_saved_words(const Futex *futex);

static inline uint32_t futex_read(const Futex *futex, Address object, int offset)
{
    return target_read_u32(futex->target, address_add(object, offset));
}

/* Gives the object its kind and the name of its type. Returns true, for a decoder to pass on. */
bool wait_set_type(Wait *wait, ObjectKind kind, const char *type);
/* The same, for a lock of `size` bytes that is certain to be released by its holder alone. */
void wait_set_lock(Wait *wait, ObjectKind kind, const char *type, uint8_t size);

/* Takes everything but the kind of object from the call. */
Futex futex_from_call(Layout *layout, const ProcCall *call, const MachineState *machine);
bool futex_is_wait(const ProcCall *call);
/* Which library has a thread's control block at this address, if any has. */
Libc control_block_at(Target *target, Address block);
/* The thread id in a control block, or 0 if there is none at that address. */
pid_t thread_id_at(Target *target, Address block);
/* The same for the block of a stopped or dumped thread. */
pid_t thread_id_of(Target *target, const MachineState *machine);
