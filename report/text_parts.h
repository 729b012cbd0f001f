/* The paragraphs of the text report. Each appends to `page`, or adds nothing if it has no news. */
#pragma once

#include "report/outline.h"
#include "report/page.h"

typedef struct {
    guint frames;    /* at most, unless unfolded */
    bool source;     /* quote the line of the top frame */
    bool name_entry; /* name the library function that the top frame called */
} StackStyle;

void text_stack(GString *page, Outline *outline, const Trace *trace, StackStyle style);

void text_process_tree(GString *page, Outline *outline);
void text_diagram(GString *page, Outline *outline);
/* Of the objects mentioned so far, so it is written last. */
void text_legend(GString *page, Outline *outline);

void text_barriers(GString *page, Outline *outline);
void text_threads(GString *page, Outline *outline);
void text_creations(GString *page, Outline *outline);
