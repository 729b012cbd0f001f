/* Renders a finding as the text report. */
#pragma once

#include "report/finding.h"

/* The caller frees it. */
char *text_render(const Finding *finding, bool unfold, bool color);
