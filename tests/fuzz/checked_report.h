/* A Report in every format, whose files are checked when it is closed. */
#pragma once

#include "report/report.h"
#include "tests/fuzz/memory_file.h"

typedef struct {
    Report *report;
    MemoryFile text, json, sarif, dot;
    bool color;
} CheckedReport;

CheckedReport checked_report_open(bool unfold, bool color);
/* Aborts unless every file is well formed. Returns how many findings the JSON has. */
size_t checked_report_close(CheckedReport *checked);
