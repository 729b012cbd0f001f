/* Keeps back a thread's orders under a declared lock, until it is known whether the thread really
 * held that lock: see recorder/declared.h. */
#pragma once

#include "breakpoints/channel/channel.h"

/* For a hold or a request. Returns false if it should be delivered at once after all. */
bool unconfirmed_keep(ThreadProbes *thread, const Event *event);
void unconfirmed_judge(ThreadProbes *thread, bool were_true);
/* For an event of any other type. */
void unconfirmed_before_event(ThreadProbes *thread, EventType type, Address object);
