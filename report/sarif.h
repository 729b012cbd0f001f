/* Renders findings as SARIF 2.1.0, in pieces that can be appended. The caller frees each one. */
#pragma once

#include "report/finding.h"

#define SARIF_TRAILER "\n]}]}\n"

/* Sources inside `root`, an absolute path, are given relative to it. */
char *sarif_header(const char *root);
/* `baseline_state` is "new" or "unchanged", or NULL without a baseline. */
char *sarif_render(const Finding *finding, const char *root, bool first,
                   const char *baseline_state);
