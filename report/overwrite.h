/* Keeps a slip on the command line from replacing a program or an input with a report. */
#pragma once

#include "report/report.h"

/* Call it once `path` exists, so that every spelling of a new file is known too. */
Error *overwrite_check(const char *path, const char *option, const ReportOptions *options);
