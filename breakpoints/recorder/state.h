/* The recorder's data, as both sides see it. It lies in an arena that the target can scribble on,
 * so the supervisor follows none of these pointers and checks every index. Pointers are valid for
 * whoever runs the recorder: the target under jumps, the supervisor at a trap. */
#pragma once

#include "arch/arch.h"
#include "base/hash.h"
#include "base/merged_gates.h"
#include "breakpoints/query.h"
#include "runtimes/hook.h"

#include <stddef.h>

/* A hooked call in one word, so that a stub passes it as an immediate. `type` is a number from
 * lock_type_number(). */
typedef uint32_t Op;
#define OP(action, type, mode, manner) ((Op)((action) << 20 | (manner) << 8 | (mode) << 6 | (type)))

enum {
    OP_CALL = 0x3ff,        /* the type, mode and manner */
    OP_REPORTED = 1 << 10,  /* a hold that the supervisor has heard of */
    OP_INHERITED = 1 << 11, /* held across a fork, so the lock names the parent's thread */
    OP_UNTAGGED = 1 << 12,  /* known by its address alone */
    OP_SHARED = 1 << 13,
    OP_WRITER_FIRST = 1 << 14,
    OP_RECURSIVE = 1 << 15,
    OP_ERRORCHECK = 1 << 16,
    OP_ACROSS_CREATE = 1 << 17, /* a hold under which a thread was created */
};

static inline unsigned op_type_number(Op op)
{
    _Static_assert(MOST_LOCK_TYPES <= 64, "a type's number has six bits");
    return (op & 63) < MOST_LOCK_TYPES ? op & 63 : 0;
}

static inline LockMode op_mode(Op op)
{
    const Op mode = op >> 6 & 3;
    return mode <= MODE_WRITE ? (LockMode)mode : MODE_EXCLUSIVE;
}

static inline Manner op_manner(Op op)
{
    return (Manner)(op >> 8 & 3);
}

static inline Action op_action(Op op)
{
    return (Action)(op >> 20);
}

/* Only these calls run inside a frame of ours. The rest are entered by a jump, so cancellation,
 * exceptions and debuggers unwind through them as they do natively. */
static inline bool op_needs_result(Op op)
{
    return op_manner(op) == MANNER_TRY ||
           (op_manner(op) == MANNER_TIMED && op_action(op) == ACTION_LOCK);
}

typedef struct {
    uint64_t arguments[4];
    Address sp; /* where the return address lies */
    Address fp;
    uint64_t op;
    uint64_t preserved[PRESERVED_REGISTERS]; /* unknown if the call needs a result */
} Call;

/* Without either of the first two, the stack ends there. */
enum { RULE_FROM_SP = 1, RULE_FROM_FP = 2, RULE_LIBRARY = 4 };
enum { LARGEST_FRAME = 16 << 20 };

/* How to step past one return address. */
typedef struct {
    uint64_t pc;
    int32_t cfa_offset;
    int16_t saved_fp;
    uint16_t flags;
} Rule;

/* A lock that a thread holds or is asking for. It may be stale: see lock_still_held(). */
typedef struct {
    Address lock; /* NULL in a gap: see ThreadState.first_gap */
    uint64_t tag;
    uint64_t chain; /* hash of the epoch and of every hold up to this one */
    uint64_t site;  /* hash of the call site */
    Op op;
    uint32_t once_return; /* with once_sp, recognises the frame of a running pthread_once */
    union {
        Address once_sp;
        /* In a deep stack, the key of the latest order told at this depth. It outlasts the hold, so
         * a long chain that is taken again needs no room in `seen`. */
        uint64_t told;
    };
} HoldEntry;

/* A lock that was asked for under another. It fills a cache line. */
typedef struct {
    _Alignas(64) uint64_t key;
    uint64_t epoch; /* an entry from an earlier one is free */
    MergedGates gates;
    uint8_t exact_sets;
} PairEntry;

/* A tag is the arena's sequence number at the lock's first use, a serial, and the end of the lock's
 * address, which shows up a tag that came with a copy. */
enum { TAG_SERIAL_SHIFT = 16 };

static inline uint16_t tag_ending(Address lock)
{
    return (uint16_t)(address_value(lock) + 1);
}

enum { SITE_OWN_FRAMES = 3 };

/* A record in the ring is an Event before its stacks have been looked up. Its head is the sequence
 * number; the type, word count and op; and the depth, or other number. Then come these words:
 *   EVENT_JOIN    the pthread_t, then a timed join's clock and deadline in microseconds
 *   EVENT_TIMER   the id, then the delay and the interval in microseconds
 *   RECORD_STACK  a hash, then the return addresses that it stands for
 *   any other     as many as apply of the object, its tag, the site's hash and the stack's hash */
enum {
    RECORD_STACK = EVENT_RELEASE + 1,
    RECORD_HEAD_WORDS = 3,
    MOST_RECORD_WORDS = RECORDED_FRAMES + 1
};

/* The latest ACTION_TIMED_SLEEP. It has returned if its return address has been overwritten. */
typedef struct {
    uint64_t serial, return_address;
    Address sp;
} TimedSleep;

typedef struct {
    HoldEntry *top, *last;
    uint64_t *seen; /* a lossy two-way set: forgetting only repeats an event */
    uint64_t seen_mask;
    HoldEntry *base; /* holds no lock; its chain is the epoch */
    /* Locks that are let go far below the top leave gaps, until the next is taken. The chains above
     * a gap are wrong, so meanwhile `last` is `base`, which keeps requests off the quick paths. */
    HoldEntry *first_gap, *latest_gap; /* NULL if there is none */
    HoldEntry *last_without_gaps;
    bool has_several_gaps; /* or else all between those two is one gap */
    PairEntry *pairs;
    uint64_t pair_mask; /* 0 until it has that table */
    uint32_t pair_hits;
    uint32_t wants_pairs; /* set by the supervisor: the table is missing or too small */
    uint64_t *ring;
    uint64_t ring_mask;
    uint64_t room_until;           /* the tail as last read, plus the ring's size */
    const volatile uint64_t *busy; /* a word on the stack while the slow path runs */
    uint64_t sequence;             /* for the events of the current call; 0 until one is needed */
    uint32_t tid, serial;
    uint32_t inherited_tid; /* after a raw clone, libc goes on using its parent's */
    uint32_t unmappings;    /* as of when its holds were last known to be readable */
    bool told_order; /* for a lock outside libc, whose name a report may need before the exit */
    Address start_gates[START_GATES]; /* locks that were held when it was created */
    TimedSleep sleep;

    _Alignas(64) uint64_t head;
    uint32_t ask, answer;
    uint64_t unknown_pc; /* for QUERY_NEW_SITE */
    Call asked_in;       /* for QUERY_NEW_SITE and QUERY_PTRACE */

    _Alignas(64) uint64_t tail;
} ThreadState;

typedef struct {
    uint64_t thread_pointer;
    ThreadState *state; /* NULL: there was no room for this thread */
} ThreadSlot;

enum { GENERATIONS = 512, LOADER_CHANGED = 1 };

typedef struct {
    uint64_t process_query; /* LOADER_CHANGED, the pointer of a thread that may have no slot yet, or
                               both */
    uint32_t process_replies;
    uint32_t sandboxed; /* a seccomp filter might punish a futex call, so waiting means spinning */
    uint32_t threaded, released;
    uint32_t told_misuse;
    uint32_t orders_off; /* holds are still kept, but no request is told; it is never cleared */
    uint32_t unmappings; /* counts the calls that can take memory from under a held lock */
    uint32_t generations[GENERATIONS]; /* stand in for tags; bumped by init and destroy */
} ProcessState;

typedef struct {
    uint64_t sequence;
    _Alignas(64) uint32_t wakeups;
    uint32_t listening;  /* the supervisor is polling the bell, and needs no wake-up */
    uint32_t supervisor; /* a robust futex: the kernel marks it when the supervisor dies */
} ArenaHeader;

enum { TRY_CALLERS = 4 };

typedef struct {
    Address start;
    uint64_t size;
} Range;

/* The one part that a forked child does not share. All zero turns the recorder off. */
typedef struct {
    ThreadSlot *threads;
    Rule *rules;
    ProcessState *process;
    ArenaHeader *arena;
    uint32_t own_frames; /* of a hold's site, counted from the first one outside library code */
    bool every_event, steered;
    bool nests_calls;     /* some hooked functions are built on others, as in musl */
    bool saw_start;       /* no lock was taken before recording began */
    Address loader_state; /* r_debug.r_state, which is 0 when the list of libraries is settled */
    Range libc_file;      /* unless the program is static */
    Range try_callers[TRY_CALLERS]; /* the hooks with CALLS_TRY */
    /* Written after the pointers and read before them, so a growing table is never overrun. */
    uint64_t thread_mask, rule_mask;
} Roots;

/* The recorder's own hashes take one multiplication a word. Their high bits are the good ones. */
static inline uint64_t hash_more(uint64_t hash, uint64_t word)
{
    return (hash + word) * 0x9e3779b97f4a7c15;
}

/* Where a key starts in a table, before masking. */
static inline uint64_t home_slot(uint64_t key)
{
    return key * 0x61c88647 >> 24;
}

/* The low bits of return addresses are spread well enough, and each step of a walk waits for this.
 */
static inline uint64_t rule_slot(uint64_t pc)
{
    return pc;
}

static inline uint64_t seen_slot(uint64_t key, uint64_t mask)
{
    return key >> 40 & mask;
}

static inline void put_seen(uint64_t *seen, uint64_t mask, uint64_t key)
{
    const uint64_t slot = seen_slot(key, mask);
    if (seen[slot])
        seen[slot ^ 1] = seen[slot];
    seen[slot] = key;
}

static inline uint64_t chain_after(uint64_t chain, Address lock, uint64_t tag, Op op)
{
    const uint64_t identity =
        hash_more(tag, op & (OP_CALL | OP_ACROSS_CREATE)) ^ address_value(lock);
    return hash_more(chain << 32 | chain >> 32, identity);
}

/* Moves the holds from `from` up to `top` down to `to`, leaving out gaps. Returns the new top. */
static inline __attribute__((always_inline)) HoldEntry *
move_holds_down(HoldEntry *to, const HoldEntry *from, const HoldEntry *top)
{
    for (; from <= top; from++) {
        const HoldEntry moved = *from;
        if (!moved.lock)
            continue;
        *to = (HoldEntry){moved.lock,
                          moved.tag,
                          chain_after(to[-1].chain, moved.lock, moved.tag, moved.op),
                          moved.site,
                          moved.op & ~(Op)OP_REPORTED,
                          moved.once_return,
                          {moved.once_sp}};
        to++;
    }
    return to - 1;
}

/* Every order becomes news again, since other threads may now run beside it. */
static inline void start_epoch(HoldEntry *base, const HoldEntry *top)
{
    base->chain = hash_more(base->chain, 1);
    for (HoldEntry *hold = base + 1; hold <= top; hold++)
        hold->chain = chain_after(hold[-1].chain, hold->lock, hold->tag, hold->op);
}
