/* What an earlier dlwatch has left in a process, or this one is about to. */
#pragma once

#include "breakpoints/channel/channel.h"
#include "breakpoints/patch/safe_point.h"

/* Waits briefly for a moment when no thread is inside a recorder, and lends the channel's injector
 * one of the paused threads. */
SafePoint leftovers_begin_safe_point(Channel *channel);
void leftovers_end_safe_point(Channel *channel, SafePoint *point);
/* Turns the recorders off and unmaps their arenas. With `reuse`, the channel gets their images. A
 * thread that is still inside one keeps all that as it is, until the next time. */
void leftovers_reclaim(Channel *channel, const SafePoint *point, bool reuse);
