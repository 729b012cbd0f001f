#include "report/text.h"

#include "report/escape.h"
#include "report/frames.h"
#include "report/phrases.h"
#include "report/suppressions.h"
#include "report/text_parts.h"
#include "report/verdict.h"
#include "report/vocabulary.h"

#include <inttypes.h>

enum { NOTES_SHOWN = 12, NOTE_FRAMES = 8 };

/* The title is never wrapped, as people search logs for it. */
static void write_headline(GString *page, Outline *outline)
{
    const char *style = finding_words(outline->finding->kind)->is_bug ? STYLE_ALARM : STYLE_WARNING;
    const char *title = verdict_title(outline), *claim = verdict_claim(outline);
    g_string_append_printf(page, "%sdlwatch: %s:" STYLE_END, style, title);
    const bool fits = page_columns(page->str) + 1 + page_columns(claim) <= PAGE_COLUMNS;
    g_string_append_c(page, fits ? ' ' : '\n');
    page_line(page, fits ? 0 : 2, STYLE_STRONG "%s" STYLE_END, claim);
    page_gap(page);
}

static void write_notes(GString *page, Outline *outline)
{
    const Finding *finding = outline->finding;
    const char *caveat = verdict_caveat(outline);
    if (caveat)
        page_line(page, 0, "%s.", caveat);
    if (finding->provoked)
        page_line(page, 0, "--provoke steered the program into this deadlock.");
    if (finding->count > 1)
        page_line(page, 0, "%" PRIu64 " %s came from these call sites; this is one of them.",
                  finding->count, outline->shape == SHAPE_RACE ? "races" : "cycles");
    const guint shown = MIN(finding->notes->len, outline_limit(outline, NOTES_SHOWN));
    for (guint i = 0; i < shown; i++) {
        const FindingNote *note = &g_array_index(finding->notes, FindingNote, i);
        page_line(page, 0, "Note: %s%s", outline_keep(outline, escape_text(note->text)),
                  trace_is_empty(note->where) ? "." : ":");
        text_stack(page, outline, note->where, (StackStyle){NOTE_FRAMES, true, false});
    }
    if (shown < finding->notes->len)
        page_line(page, 0, "... %s (--all shows them)",
                  phrase_count(outline, finding->notes->len - shown, "more note", "more notes"));
}

static void write_advice(GString *page, Outline *outline)
{
    const char *hint = verdict_hint(outline);
    if (hint)
        page_line(page, 0, STYLE_ADVICE "Hint:" STYLE_END " %s.", hint);
    g_autofree char *rule = suppression_for(outline);
    if (rule) {
        page_line(page, 0, "To hide this report, add this line to a --suppressions file:");
        g_string_append_printf(page, "  %s\n", rule);
    } else if (outline->finding->kind == FINDING_POTENTIAL_DEADLOCK) {
        page_line(page, 0,
                  "No suppression is offered: the names here would hide other reports too.");
    }
}

static void write_evidence(GString *page, Outline *outline)
{
    const FindingKind kind = outline->finding->kind;
    text_barriers(page, outline);
    text_threads(page, outline);
    if (kind == FINDING_POTENTIAL_DEADLOCK || kind == FINDING_DATA_RACE)
        text_creations(page, outline);
    write_notes(page, outline);
    write_advice(page, outline);
    page_gap(page);
}

char *text_render(const Finding *finding, bool unfold, bool color)
{
    g_autoptr(Outline) outline = outline_new(finding, unfold);
    GString *page = g_string_new(NULL);
    write_headline(page, outline);
    text_process_tree(page, outline);
    text_diagram(page, outline);

    g_autoptr(GString) evidence = g_string_new(NULL);
    write_evidence(evidence, outline);
    text_legend(page, outline);
    g_string_append_printf(page, "%s" STYLE_STRONG "SUMMARY: dlwatch: %s" STYLE_END "\n",
                           evidence->str, verdict_summary(outline));
    if (!color)
        page_strip_styles(page);
    return g_string_free(page, false);
}
