/* Suggests a fix for the findings whose fix is evident. */
#pragma once

#include "report/view.h"

/* A sentence without its full stop, escaped and owned by the view; or NULL. */
const char *hint_for(FindingView *view);
