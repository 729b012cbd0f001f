/* Finds out who could end a send to a full socket, and what else might. */
#pragma once

#include "hangs/fact_finder.h"

/* Whether the send could be part of a proof. A quick check reads no socket, and goes by this. */
bool socket_wait_is_suspect(const FactFinder *finder, const ThreadSample *thread);
void find_socket_facts(const FactFinder *finder, ThreadSample *thread);
/* Whether a proof may lack nothing but the answer to a window probe, which is soon due. */
bool socket_facts_are_pending(const TreeSample *tree);
