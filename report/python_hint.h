/* Advice for the usual causes of a hang in a Python program. */
#pragma once

#include "report/view.h"

/* NULL if none fits. */
const char *python_hint(FindingView *view);
