/* Orders a new thread after what its creator did under a lock that the new thread then takes.
 *
 * A lock that is held while a thread is created is a start gate: in every schedule, the new thread
 * gets it only after that hold has ended, and so after all that was requested under it. */
#pragma once

#include "analysis/order.h"

typedef struct StartGate StartGate;

/* One thread's; all zero at first. Gates beyond these are not known, which can only add cycles. */
typedef struct {
    StartGate *kept[START_GATES];  /* that it may still be holding */
    StartGate *ahead[START_GATES]; /* that were held when it started */
    StartGate *asked_for;
} StartGates;

void start_gates_clear(StartGates *gates);

/* `held` is what the creator holds. Those that it held at its last create too say so. */
void start_gates_create(StartGates *creator, StartGates *child, const Acquisition *held,
                        size_t count);
/* Call before each order_request(), once the holds below it have been given. */
void start_gates_note_order(StartGates *gates, const HoldStack *holds, size_t depth,
                            Timeline *timeline);

/* The thread asks for a lock in every schedule, and will wait for as long as it takes. */
void start_gates_ask(StartGates *gates, Address lock, LockMode mode);
/* Call once that request has returned. */
void start_gates_catch_up(StartGates *gates, Timeline *timeline);
/* The lock is passed between threads, so getting it proves nothing. */
void start_gates_disown(StartGates *gates, Address lock);
