/* A signal handler may fork, and then return in the child to the recorder call that it interrupted.
 * The parent finishes that call, in memory that both share, so the child must leave it at once. */
#pragma once

#include "breakpoints/recorder/queries.h"

/* The most stack that the recorder's own frames take, and that a handler's are searched for. */
enum { RECORDER_FRAMES_BYTES = 8 << 10, HANDLER_FRAMES_BYTES = 1 << 20 };

/* It lies on the stack while the work of a call is under way. */
typedef struct ExitPoint {
    uint64_t check; /* tells it from one that a jump has left behind, and from another thread's */
    Address sp;     /* from which leave_work() returns to run_work() */
} ExitPoint;

static inline uint64_t exit_point_check(const volatile ExitPoint *point)
{
    return hash_more((uintptr_t)point, thread_pointer());
}

/* Threads that share a slot can hide each other's. POSIX defines nothing for a child that returns
 * to a lock call in a program with several threads. */
static inline volatile ExitPoint **exit_point_slot(Roots *roots)
{
    return &roots->inherited.exit_points[bucket_of(thread_pointer()) % EXIT_POINT_SLOTS];
}

static bool run_work(Work *work, Roots *roots, Call *call, uint32_t detail)
{
    volatile ExitPoint **slot = exit_point_slot(roots);
    volatile ExitPoint *outer = *slot;
    volatile ExitPoint point;
    point.sp = NULL;
    point.check = exit_point_check(&point);
    const uint64_t routine = call->arguments[2], argument = call->arguments[3];
    SIGNAL_FENCE();
    *slot = &point;
    const bool result = call_work(roots, call, detail, work, &point.sp);
    point.check = 0;
    *slot = outer;
    if (!roots->process) { /* the ticket of a pthread_create is the parent's */
        call->arguments[2] = routine;
        call->arguments[3] = argument;
    }
    return result;
}

static bool is_recorder_code(Address pc);
/* Ends the work that the thread's exit point belongs to. */
static void leave_interrupted_work(void);

/* For the child of a fork: has the handler return to leave_interrupted_work(). A signal frame,
 * somewhere above the handler's own, has the stack pointer and the program counter side by side.
 * Any other address of recorder code there is in a frame that is dead, or is about to be. */
COLD void divert_interrupted_work(Roots *roots, Address handler_sp)
{
    const volatile ExitPoint *point = *exit_point_slot(roots);
    if (!point || !are_readable(roots, page_start((Address)point), (uintptr_t)(point + 1)) ||
        point->check != exit_point_check(point) || !point->sp)
        return;
    const uint64_t exit_sp = address_value(point->sp), start = address_value(handler_sp);
    for (uint64_t at = start + sizeof at; at - start < HANDLER_FRAMES_BYTES && at != exit_sp;
         at += sizeof at) {
        uint64_t *pc = (uint64_t *)at;
        if (at % PAGE_BYTES == 0 && !is_readable(roots, address_of(at)))
            return;
        if (exit_sp - pc[-1] < RECORDER_FRAMES_BYTES && is_recorder_code(address_of(*pc)))
            *pc = (uintptr_t)leave_interrupted_work;
    }
}
