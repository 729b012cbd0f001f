/* Reads suppression files in ThreadSanitizer's format, and matches their rules against findings. */
#pragma once

#include "base/error.h"
#include "report/view.h"

typedef struct {
    const char *type;
    char *pattern;
    char **pieces; /* of the pattern, between its stars */
    bool at_start, at_end;
    char *path;
    unsigned line;
    uint64_t hits;
} Suppression;

/* An array of Suppression, which the caller unrefs. Reading a file appends its rules. */
GArray *suppressions_new(void);
Error *suppressions_read(GArray *rules, const char *path);

/* The first rule that hides the finding, or NULL. */
Suppression *suppressions_match(GArray *rules, const Finding *finding);

/* A rule that would hide it and little else, safe to print; or NULL. The caller frees it. */
char *suppression_for(const FindingView *view);
