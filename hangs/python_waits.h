/* Replaces the C library's waits, in the samples of a Python process, with Python's own. */
#pragma once

#include "hangs/fact_finder.h"

/* After process_sample_quickly(). Only waits that have lasted a moment are worth the reading.
 * Returns whether any has changed. */
bool python_waits_update(ProcessSample *process, int64_t now_us);
/* After process_sample_decode(). */
void python_waits_decode(ProcessSample *process, int64_t now_us);

/* Adds to what find_lock_owners() or find_sharers() has found for such a wait. */
void find_python_facts(const FactFinder *finder, ThreadSample *thread);
