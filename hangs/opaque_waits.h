/* Recognises a wait for an opaque lock: one that --lock declares, or one of LLVM's OpenMP.
 * However such a lock waits, its thread is still inside the call that probes saw it make. That also
 * serves a bare lock whose futex no decoder knows. */
#pragma once

#include "hangs/samples.h"

/* Replaces a wait that has been decoded, unless that is for some other lock. */
void opaque_wait_decode(ThreadSample *thread);
/* Whether the thread made such a call some time ago, and has not been found outside it since. */
bool opaque_wait_is_suspected(const ThreadSample *thread);
/* Whether the thread has made no other such call since its wait was decoded. */
bool opaque_wait_goes_on(const ThreadSample *thread);
