/* Cores of a few KiB, of a made-up process that maps this program and the real C library. */
#pragma once

#include <glib.h>

void core_seeds_add(GPtrArray *seeds);
