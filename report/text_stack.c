/* Writes a stack as numbered frames, with library frames folded. */
#include "report/escape.h"
#include "report/frames.h"
#include "report/function_name.h"
#include "report/lock_wrappers.h"
#include "report/phrases.h"
#include "report/source_line.h"
#include "report/text_sections.h"

enum { INDENT = 4, NAME_START = INDENT + 3, NAME_GAP = 2, LEAST_NAME_ROOM = 40 };

typedef struct {
    const Frame *frame;
    const char *name, *location;
    size_t folded_before; /* library frames between this row and the one above */
} Row;

static Row make_row(FindingView *view, const Frame *frame, size_t folded_before)
{
    Row row = {frame, NULL, view_own(view, frame_location(frame)), folded_before};
    if (frame->signal)
        return (Row){frame, "<signal handler called>", NULL, folded_before};
    if (!frame->function) {
        row.name = g_steal_pointer(&row.location);
        return row;
    }
    if (frame->inlined)
        row.location = view_printf(view, "%s (inlined)", row.location);
    const int room = LINE_COLUMNS - NAME_START - NAME_GAP - 1 - text_columns(row.location);
    g_autofree char *name = function_shortened(frame->function, MAX(room, LEAST_NAME_ROOM));
    row.name =
        view->unfold ? view_own(view, escape_text(frame->function)) : phrase_text(view, name);
    return row;
}

/* Locations line up, as far to the right as leaves room for the longest. */
static int location_column(const GArray *rows)
{
    const int start = NAME_START + (rows->len > 10) + NAME_GAP;
    int longest_location = 0, column = 0;
    EACH (const Row, row, rows)
        if (row->location)
            longest_location = MAX(longest_location, text_columns(row->location));
    EACH (const Row, row, rows)
        if (row->location && start + text_columns(row->name) + longest_location <= LINE_COLUMNS)
            column = MAX(column, start + text_columns(row->name));
    return column;
}

static void write_row(GString *out, const Row *row, guint number, int column)
{
    const size_t start = out->len;
    g_string_append_printf(out, "%*s#%u %s", INDENT, "", number, row->name);
    if (row->location) {
        int used = text_columns(out->str + start);
        if (used + NAME_GAP + text_columns(row->location) > LINE_COLUMNS) {
            g_string_append_c(out, '\n');
            used = 0;
            column = MAX(column, NAME_START + NAME_GAP);
        }
        g_string_append_printf(out, "%*s" STYLE_PLACE "%s" STYLE_END, MAX(column - used, NAME_GAP),
                               "", row->location);
    }
    g_string_append_c(out, '\n');
}

static void write_source(GString *out, const Frame *frame)
{
    g_autofree char *line =
        source_line(frame->interpreted && frame->source ? frame->source : frame->file, frame->line);
    if (!line)
        return;
    g_autofree char *margin = g_strdup_printf("%*d | ", NAME_START + 4, frame->line);
    g_autofree char *shown = escape_within(line, LINE_COLUMNS - text_columns(margin));
    g_string_append_printf(out, STYLE_FAINT "%s" STYLE_END "%s\n", margin, shown);
}

/* The outermost folded frame with a name is the function that the program called. */
static void write_fold(GString *out, FindingView *view, const Row *row)
{
    const char *count = phrase_count(view, row->folded_before, "library frame", "library frames");
    const Frame *entry = row->frame - 1;
    while (!entry->function && entry > row->frame - row->folded_before)
        entry--;
    text_line(out, NAME_START, STYLE_FAINT "... %s%s%s" STYLE_END, count,
              entry->function ? " in " : "", entry->function ? phrase_function(view, entry) : "");
}

void text_stack(GString *out, FindingView *view, const Trace *trace, StackStyle style)
{
    const bool fold = !view->unfold && trace_has_own_frame(trace);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    size_t folded = 0, beyond = 0;
    const Trace outside = wrappers_skip(view, trace);
    guint room = view_limit(view, style.frames);
    for (size_t i = 0; trace && i < trace->count; i++) {
        const Frame *frame = &trace->frames[i];
        if (fold && frame->library && !frame->signal) {
            folded++;
        } else if (room > 0) {
            room -= frame >= outside.frames && !frame->signal;
            const Row row = make_row(view, frame, folded);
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
            write_fold(out, view, row);
        write_row(out, row, row_index, column);
        if (style.source && row->frame == top && !top->library)
            write_source(out, top);
    }
    if (beyond)
        text_line(out, NAME_START, STYLE_FAINT "... %s (--all shows them)" STYLE_END,
                  phrase_count(view, beyond, "more frame", "more frames"));
}
