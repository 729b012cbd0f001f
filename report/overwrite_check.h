/* Refuses a report file that would overwrite a program or an input. */
#pragma once

#include "report/report.h"

#include <sys/stat.h>

/* Call it once `path` exists, so that every spelling of a new file is known too. */
Error *overwrite_check(const char *path, const char *option, const ReportOptions *options);
bool overwrite_is_baseline(const struct stat *file, const ReportOptions *options);
