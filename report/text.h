/* The text report. */
#pragma once

#include "analysis/finding.h"

/* The caller frees it. */
char *text_render(const Finding *finding, bool unfold, bool color);
