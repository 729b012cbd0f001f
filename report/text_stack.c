/* A stack as numbered frames, with library frames folded. */
#include "report/escape.h"
#include "report/frames.h"
#include "report/function_name.h"
#include "report/phrases.h"
#include "report/source.h"
#include "report/text_parts.h"
#include "report/wrappers.h"

enum { INDENT = 4, NAME_START = INDENT + 3, NAME_GAP = 2, LEAST_NAME_ROOM = 40 };

typedef struct {
    const Frame *frame;
    const char *name, *location;
    size_t folded_before; /* library frames between this row and the one above */
} Row;

static Row make_row(Outline *outline, const Frame *frame, size_t folded_before)
{
    Row row = {frame, NULL, outline_keep(outline, frame_location(frame)), folded_before};
    if (frame->signal)
        return (Row){frame, "<signal handler called>", NULL, folded_before};
    if (!frame->function) {
        row.name = g_steal_pointer(&row.location);
        return row;
    }
    if (frame->inlined)
        row.location = outline_printf(outline, "%s (inlined)", row.location);
    const int room = PAGE_COLUMNS - NAME_START - NAME_GAP - 1 - page_columns(row.location);
    g_autofree char *name = function_shortened(frame->function, MAX(room, LEAST_NAME_ROOM));
    row.name = outline->unfold ? outline_keep(outline, escape_text(frame->function))
                               : phrase_text(outline, name);
    return row;
}

/* Locations line up, as far to the right as leaves room for the longest. */
static int location_column(const GArray *rows)
{
    const int start = NAME_START + (rows->len > 10) + NAME_GAP;
    int longest_location = 0, column = 0;
    EACH (const Row, row, rows)
        if (row->location)
            longest_location = MAX(longest_location, page_columns(row->location));
    EACH (const Row, row, rows)
        if (row->location && start + page_columns(row->name) + longest_location <= PAGE_COLUMNS)
            column = MAX(column, start + page_columns(row->name));
    return column;
}

static void write_row(GString *page, const Row *row, guint number, int column)
{
    const size_t start = page->len;
    g_string_append_printf(page, "%*s#%u %s", INDENT, "", number, row->name);
    if (row->location) {
        int used = page_columns(page->str + start);
        if (used + NAME_GAP + page_columns(row->location) > PAGE_COLUMNS) {
            g_string_append_c(page, '\n');
            used = 0;
            column = MAX(column, NAME_START + NAME_GAP);
        }
        g_string_append_printf(page, "%*s" STYLE_PLACE "%s" STYLE_END, MAX(column - used, NAME_GAP),
                               "", row->location);
    }
    g_string_append_c(page, '\n');
}

static void write_source(GString *page, const Frame *frame)
{
    g_autofree char *line = source_line(frame->file, frame->line);
    if (!line)
        return;
    g_autofree char *margin = g_strdup_printf("%*d | ", NAME_START + 4, frame->line);
    g_autofree char *shown = escape_within(line, PAGE_COLUMNS - page_columns(margin));
    g_string_append_printf(page, STYLE_FAINT "%s" STYLE_END "%s\n", margin, shown);
}

/* The outermost folded frame with a name is the function that the program called. */
static void write_fold(GString *page, Outline *outline, const Row *row)
{
    const char *count =
        phrase_count(outline, row->folded_before, "library frame", "library frames");
    const Frame *entry = row->frame - 1;
    while (!entry->function && entry > row->frame - row->folded_before)
        entry--;
    g_autofree char *name = entry->function ? function_brief(entry->function) : NULL;
    page_line(page, NAME_START, STYLE_FAINT "... %s%s%s" STYLE_END, count, name ? " in " : "",
              name ? phrase_text(outline, name) : "");
}

void text_stack(GString *page, Outline *outline, const Trace *trace, StackStyle style)
{
    const bool fold = !outline->unfold && trace_has_own_frame(trace);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    size_t folded = 0, beyond = 0;
    const Trace outside = wrappers_skip(outline, trace);
    guint room = outline_limit(outline, style.frames);
    for (size_t i = 0; trace && i < trace->count; i++) {
        const Frame *frame = &trace->frames[i];
        if (fold && frame->library && !frame->signal) {
            folded++;
        } else if (room > 0) {
            room -= frame >= outside.frames && !frame->signal;
            const Row row = make_row(outline, frame, folded);
            g_array_append_val(rows, row);
            folded = 0;
        } else {
            beyond++;
        }
    }
    const int column = location_column(rows);
    const Frame *top = trace_top(&outside);
    EACH (const Row, row, rows) {
        if (row->folded_before && (row_index > 0 || style.name_entry))
            write_fold(page, outline, row);
        write_row(page, row, row_index, column);
        if (style.source && row->frame == top && !top->library)
            write_source(page, top);
    }
    if (beyond)
        page_line(page, NAME_START, STYLE_FAINT "... %s (--all shows them)" STYLE_END,
                  phrase_count(outline, beyond, "more frame", "more frames"));
}
