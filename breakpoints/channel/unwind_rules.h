/* The unwind rules that a recorder walks stacks with. A thread waits for each new one, so those
 * that one process has needed are given to the next before it asks. */
#pragma once

#include "breakpoints/channel/channel.h"

/* Adds the rule for a return address. `pass_on`: later processes need not ask for it. */
bool rules_learn(Channel *channel, uint64_t pc, bool pass_on);
/* Adds what was passed on about the files that are loaded now. */
void rules_add_cached(Channel *channel);
