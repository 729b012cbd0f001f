/* Lists the command lines that have hit a finding. */
#pragma once

#include "report/finding.h"

/* An array of distinct strings, which the caller unrefs. */
GPtrArray *commands_new(void);
/* Copies it, unless it is listed, empty or NULL, or the list has a thousand already. */
void commands_add(GPtrArray *commands, const char *command);
/* Those of the finding's key processes first, then those that hit it elsewhere. */
GPtrArray *commands_of(const Finding *finding);
/* "`a`, `b` and 3 more", from the command at `first` on. It is escaped; the caller frees it. */
char *commands_phrase(const GPtrArray *commands, guint first);
