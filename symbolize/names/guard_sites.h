/* This finds where a held lock was taken, from the C++ guard object that holds it. */
#pragma once

#include "base/trace.h"
#include "symbolize/unwind/unwind.h"

/* The declaration of the outermost guard in these LiveFrames that owns the lock, or NULL. */
const Trace *guard_site(Target *target, const GArray *frames, Address lock);
