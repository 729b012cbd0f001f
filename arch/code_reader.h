/* These functions say what machine code does, in terms that suit any processor. The code may be
 * garbage; they fail on bytes that cannot be read or decoded. */
#pragma once

#include "arch/arch.h"

typedef struct {
    uint64_t offset, size;
} Extent;

/* Positions are the source's own: offsets in a module, or addresses in a target. */
typedef struct {
    size_t (*read)(void *source, uint64_t at, void *to, size_t size); /* how many it could read */
    void *source;
} CodeReader;

typedef enum { FLOW_OTHER, FLOW_CALL, FLOW_SYSCALL, FLOW_BRANCH, FLOW_JUMP, FLOW_RETURN } Flow;
typedef enum { SP_FROM_SP, SP_FROM_FP, SP_LOST } SpChange;
typedef enum { FP_UNTOUCHED, FP_INTO_FRAME, FP_POPPED, FP_OVERWRITTEN } FpChange;

typedef enum { LINK_UNTOUCHED, LINK_SAVED, LINK_RESTORED } LinkChange;

typedef struct {
    uint64_t end; /* where the next instruction starts */
    Flow flow;    /* a branch is conditional, and a jump is not */
    bool falls_through;
    uint64_t target; /* of a direct call, branch or jump; else 0 */

    SpChange sp; /* a call counts as having returned */
    FpChange fp;
    int64_t sp_plus;
    int64_t fp_plus;   /* from the new stack pointer to where it points, or was popped from */
    LinkChange link;   /* what it does with the link register, if there is one */
    int64_t link_plus; /* from the new stack pointer to that slot */

    uint64_t loaded;         /* the constant that it puts in a register, or 0 */
    bool loaded_is_position; /* that constant moves with the code */
    bool uses_global;        /* it names a fixed address */
    uint64_t global; /* that address, if it is of memory that it uses and is known; else 0 */
    bool uses_fp_memory,
        uses_pointer;     /* memory behind the frame pointer; behind any other but sp */
    bool works_on_memory; /* it changes or tests memory, and does not just load it */
    bool passes_result, overwrites_result; /* a call's; passing copies it to an argument */
} InstructionSummary;

static inline bool flow_jumps(Flow flow)
{
    return flow == FLOW_BRANCH || flow == FLOW_JUMP;
}

bool code_summarize(CodeReader code, uint64_t at, InstructionSummary *summary);
/* Whether a call ends here. `callee` gets its target, or 0 if the call is indirect. */
bool code_follows_call(CodeReader code, uint64_t at, uint64_t *callee);
/* Whether a call through a pointer at a fixed place ends here, and where the pointer is. */
bool code_follows_pointer_call(CodeReader code, uint64_t at, uint64_t *pointer);
/* Whether this is a stub that jumps through a pointer, as in the PLT, and where the pointer is. */
bool code_is_stub(CodeReader code, uint64_t at, uint64_t *pointer);
/* Whether this is the code that signal handlers return to. */
bool code_is_sigreturn(CodeReader code, uint64_t at);

enum { LONGEST_LEAD_UP = 8 };

/* Up to LONGEST_LEAD_UP instructions that a stopped thread has just run in a row. */
typedef struct {
    CodeReader code;
    Extent extent;
    const MachineState *after;
    /* Gives what a load among them saw, or fails if that memory may have changed since. */
    bool (*reload)(void *context, Address from, void *to, size_t size, bool stored_since);
    void *context;
} LeadUp;

typedef struct {
    bool reads, writes, locked;
    Address address; /* NULL if it cannot be worked out */
    size_t size;
} MemoryUse;

/* What the last of them did to memory; false if nothing. Where it overwrote the registers that its
 * address came from, the others are replayed to compute that again. */
bool code_memory_use(const LeadUp *lead_up, MemoryUse *use);
