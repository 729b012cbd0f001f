/* The recorder, run by the supervisor on a target's behalf. */
#pragma once

#include "breakpoints/channel/channel.h"

/* At an int3; `self` is the thread pointer. The result says whether the thread is to be kept
 * waiting. */
bool host_before(Recording *recording, uint64_t self, const Call *call);
void host_after(Recording *recording, uint64_t self, const Call *call, int result);

/* Supplies the rules for every frame of a waiting thread's stack, as rules_learn() does. */
void host_learn_stack(Recording *recording, Address sp, Address fp, bool pass_on);

/* Whether the lock bears this entry out, for a thread whose stack pointer is `sp`. */
bool host_still_held(const Track *track, const Hold *hold, Address sp);
