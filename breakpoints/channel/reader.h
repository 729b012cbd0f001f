/* Reads the threads' logs, and passes what they say on to the handlers as events. */
#pragma once

#include "breakpoints/channel/channel.h"

/* A recorder's entry in the terms of the other layers. */
Hold reader_hold(ThreadProbes *thread, const HoldEntry *entry);
/* Delivers the waiting events of all the family's threads, in order. */
void reader_drain(Family *family);
