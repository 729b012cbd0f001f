/* Matching rules against findings, and writing a rule that matches. */
#include "report/suppressions.h"

#include "report/frames.h"
#include "report/function_name.h"

#include <string.h>

static bool matches(const Suppression *rule, const char *text)
{
    for (char *const *piece = rule->pieces; *piece; piece++) {
        const bool anchored = rule->at_start && piece == rule->pieces;
        if (rule->at_end && !piece[1])
            return anchored ? strcmp(text, *piece) == 0 : g_str_has_suffix(text, *piece);
        const char *found = strstr(text, *piece);
        if (!found || (anchored && found != text))
            return false;
        text = found + strlen(*piece);
    }
    return !rule->at_end;
}

/* NULL for the kinds that cannot be hidden. */
static const char *type_for(FindingKind kind)
{
    if (kind == FINDING_POTENTIAL_DEADLOCK)
        return "deadlock";
    return kind == FINDING_DATA_RACE ? "race" : NULL;
}

/* Each request or access, then where each of the cycle's locks was taken; each stack once. */
static GPtrArray *deciding_traces(const Outline *outline)
{
    GPtrArray *traces = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    EACH_POINTER (const FindingThread, thread, outline->principals)
        if (g_hash_table_add(seen, (void *)thread->stack))
            g_ptr_array_add(traces, (void *)thread->stack);
    if (outline->shape == SHAPE_RACE)
        return traces;
    EACH_POINTER (const FindingThread, thread, outline->principals) {
        const FindingHold *hold = outline_key_hold(outline, thread);
        if (hold && g_hash_table_add(seen, (void *)hold->taken))
            g_ptr_array_add(traces, (void *)hold->taken);
    }
    return traces;
}

/* Frames repeat a few files and modules, and every rule is tried on every name. */
static void add_name(GPtrArray *names, GHashTable *seen, const char *name)
{
    if (name && *name && g_hash_table_add(seen, (void *)name))
        g_ptr_array_add(names, (void *)name);
}

/* What rules are tried on: each name once, from the innermost `depth` frames of each stack. */
static GPtrArray *names_in(const GPtrArray *traces, size_t depth, const char *variable)
{
    GPtrArray *names = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH_POINTER (const Trace, trace, traces) {
        for (size_t i = 0; trace && i < MIN(trace->count, depth); i++) {
            add_name(names, seen, trace->frames[i].function);
            add_name(names, seen, trace->frames[i].file);
            add_name(names, seen, trace->frames[i].module);
        }
    }
    add_name(names, seen, variable);
    return names;
}

static bool matches_any(const Suppression *rule, const GPtrArray *names)
{
    EACH_POINTER (const char, name, names)
        if (matches(rule, name))
            return true;
    return false;
}

Suppression *suppressions_match(GArray *rules, const Finding *finding)
{
    const char *type = type_for(finding->kind);
    if (rules->len == 0 || !type)
        return NULL;
    g_autoptr(Outline) outline = outline_new(finding, false);
    g_autoptr(GPtrArray) traces = deciding_traces(outline);
    const bool race = outline->shape == SHAPE_RACE;
    const FindingObject *variable = race && outline->subject ? outline->subject->object : NULL;
    g_autoptr(GPtrArray) names = names_in(traces, SIZE_MAX, variable ? variable->name : NULL);
    g_autoptr(GPtrArray) top_names = names_in(traces, 1, NULL);
    EACH (Suppression, rule, rules)
        if (race && strcmp(rule->type, "race_top") == 0
                ? matches_any(rule, top_names)
                : strcmp(rule->type, type) == 0 && matches_any(rule, names))
            return rule;
    return NULL;
}

/* A star stands in for whatever cannot be printed, or means something in a pattern. */
static char *rule_line(const char *type, const char *anchor, const char *text)
{
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%s:%s", type, anchor);
    for (const char *at = text; *at; at++) {
        if (g_ascii_isprint(*at) && !strchr("$^*", *at))
            g_string_append_c(line, *at);
        else if (line->str[line->len - 1] != '*')
            g_string_append_c(line, '*');
    }
    return g_string_free(g_string_append_c(line, '$'), false);
}

/* NULL if it has neither a file nor a module. No pattern matches an empty name. */
static const char *path_of(const Frame *frame)
{
    if (frame->file && *frame->file)
        return frame->file;
    return frame->module && *frame->module ? frame->module : NULL;
}

/* How narrow a rule naming this frame is. Nearly every stack of the first thread has main. */
static int narrowness(const Frame *frame)
{
    if (!frame)
        return 0;
    if (frame->function && *frame->function)
        return frame->library ? 2 : 4 + (strcmp(frame->function, "main") != 0);
    if (path_of(frame))
        return frame->library ? 1 : 3;
    return 0;
}

char *suppression_for(const Outline *outline)
{
    enum { WHOLE_NAME_BYTES = 60 };
    const char *type = type_for(outline->finding->kind);
    if (!type)
        return NULL;
    g_autoptr(GPtrArray) traces = deciding_traces(outline);
    const Frame *best = NULL;
    EACH_POINTER (const Trace, trace, traces)
        if (narrowness(outline_top(outline, trace)) > narrowness(best))
            best = outline_top(outline, trace);
    if (!best)
        return NULL;
    if (!best->function || !*best->function) {
        const char *path = path_of(best);
        const char *slash = strrchr(path, '/');
        return rule_line(type, "", slash ? slash : path);
    }
    if (strlen(best->function) <= WHOLE_NAME_BYTES)
        return rule_line(type, "^", best->function);
    g_autofree char *collapsed = function_collapsed(best->function, "*");
    return rule_line(type, "^", collapsed);
}
