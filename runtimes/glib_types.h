/* GMutex is in a header so that the recorder's fastest entries can be compiled for it. */
#pragma once

#include "runtimes/lock_type.h"

enum { GMUTEX_CONTENDED = 2 };

static const LockType glib_mutex = {OBJECT_MUTEX,
                                    .size = 4,
                                    .held = {.any = ALL_BITS},
                                    .bare = BARE_IMPLICIT,
                                    .contended = {.any = GMUTEX_CONTENDED},
                                    .try_success = ALL_BITS,
                                    .name = "GMutex"};

/* As lock_type_number() gives it. */
enum { GLIB_MUTEX_NUMBER = 4 };
