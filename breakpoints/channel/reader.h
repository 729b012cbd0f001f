/* Reads what recorders have to say, and passes it on to the handlers as events and queries. */
#pragma once

#include "breakpoints/channel/channel.h"

/* A recorder's entry in the terms of the other layers. */
Hold reader_hold(ThreadProbes *track, const HoldEntry *entry);
/* Delivers the waiting events of all the arena's threads, in order. */
void reader_drain(Arena *arena);
Reply reader_reply(ThreadProbes *track, QueryKind kind);
void reader_serve_process_query(Channel *channel, uint64_t reason);
/* Ends a thread's wait for a reply. */
void reader_reply_late(ThreadProbes *track, bool answer);
