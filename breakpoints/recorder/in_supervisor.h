/* The recorder, run by the supervisor on a target's behalf. */
#pragma once

#include "breakpoints/channel/channel.h"

/* At an int3; `self` is the thread pointer. The result says whether the thread is to be kept
 * waiting. */
bool supervisor_run_before(Channel *channel, uint64_t self, const Call *call);
void supervisor_run_after(Channel *channel, uint64_t self, const Call *call, int result);

/* Supplies the rules for every frame of a waiting thread's stack, as rules_learn() does. */
void supervisor_run_learn_stack(Channel *channel, Address sp, Address fp, bool pass_on);

/* Whether the lock bears this entry out, for a thread whose stack pointer is `sp`. */
bool supervisor_run_still_held(const ThreadProbes *track, const HoldEntry *hold, Address sp);
