/* Unpacks a core that is compressed with zstd, as systemd-coredump stores it. */
#pragma once

#include "base/error.h"

/* If `*fd` is such a file, closes it and gives a sparse temporary file that has no name. That holds
 * little more than what its own headers describe, and the caller still has to check it. */
Error *compressed_unpack(const char *path, int *fd);
