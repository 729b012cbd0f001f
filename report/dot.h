/* Renders findings as one Graphviz graph, with a cluster for each finding. */
#pragma once

#include "report/finding.h"

#define DOT_HEADER                                                                                 \
    "digraph dlwatch {\n"                                                                          \
    "  graph [fontname=\"Helvetica\", rankdir=LR, labeljust=l];\n"                                 \
    "  node [fontname=\"Helvetica\", fontsize=11];\n"                                              \
    "  edge [fontname=\"Helvetica\", fontsize=10];\n"
#define DOT_TRAILER "}\n"

/* `number` keeps its nodes apart from other findings'. The caller frees the result. */
char *dot_render(const Finding *finding, unsigned number, bool unfold);
