/* What a kernel or a sandbox keeps dlwatch from doing at all. */
#pragma once

#include "run/run.h"

/* Says what will be lost, or else fails the run and returns false. */
bool limits_allow(const Run *run);
