/* Writes each finding to a new text file and a new JSON file, for --report-dir. */
#pragma once

#include "base/error.h"
#include "report/finding.h"

typedef struct FindingFolder FindingFolder;

/* Checks that files could be made there. A missing folder is made at the first finding. */
Error *finding_folder_open(const char *path, FindingFolder **folder);
/* False if the finding is lost. */
bool finding_folder_add(FindingFolder *folder, const Finding *finding, bool unfold);
/* Frees it, and returns the first failure. */
Error *finding_folder_close(FindingFolder *folder);
