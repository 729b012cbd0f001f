#include "tests/fuzz/checked_report.h"

#include "report/text_lines.h"

#include <jansson.h>
#include <string.h>

CheckedReport checked_report_open(bool unfold, bool color)
{
    CheckedReport checked = {.text = memory_file_new("", 0),
                             .json = memory_file_new("", 0),
                             .sarif = memory_file_new("", 0),
                             .dot = memory_file_new("", 0),
                             .color = color};
    const ReportOptions options = {.text_path = checked.text.path,
                                   .json_path = checked.json.path,
                                   .sarif_path = checked.sarif.path,
                                   .dot_path = checked.dot.path,
                                   .color = color ? COLOR_ALWAYS : COLOR_NEVER,
                                   .verbosity = VERBOSITY_VERBOSE,
                                   .unfold = unfold};
    g_assert_null(report_open(&options, &checked.report));
    report_begin(checked.report);
    return checked;
}

static bool starts_with_style(const char *text)
{
    static const char *const styles[] = {STYLE_ALARM, STYLE_WARNING, STYLE_STRONG, STYLE_FAINT,
                                         STYLE_PLACE, STYLE_ADVICE,  STYLE_END};
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++)
        if (strncmp(text, styles[i], strlen(styles[i])) == 0)
            return true;
    return false;
}

/* Format characters count too, as they can reverse the direction of the text. */
static void check_printable(const char *text, bool color)
{
    g_assert_true(g_utf8_validate(text, -1, NULL));
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        if (g_ascii_isprint(*at) || *at == '\n' || (color && starts_with_style(at)))
            continue;
        const GUnicodeType type = g_unichar_type(g_utf8_get_char(at));
        if (type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
            type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR)
            g_error("U+%04X got into a report", g_utf8_get_char(at));
    }
}

/* A snapshot is no finding, and is in no other format but the text. */
static size_t count_json_findings(const char *text)
{
    size_t count = 0;
    for (const char *end; *text; text = end + 1) {
        g_assert_nonnull(end = strchr(text, '\n'));
        json_auto_t *finding = json_loadb(text, end - text, JSON_REJECT_DUPLICATES, NULL);
        g_assert_true(json_is_string(json_object_get(finding, "kind")));
        g_assert_true(json_is_array(json_object_get(finding, "threads")));
        count += !g_str_equal(json_string_value(json_object_get(finding, "kind")), "snapshot");
    }
    return count;
}

static size_t count_sarif_results(const char *text)
{
    json_auto_t *log = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    const json_t *results =
        json_object_get(json_array_get(json_object_get(log, "runs"), 0), "results");
    g_assert_true(json_is_array(results));
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *message = json_object_get(json_array_get(results, i), "message");
        g_assert_true(json_is_string(json_object_get(message, "text")));
    }
    return json_array_size(results);
}

/* A name that broke out of its quotes would leave a line or a brace open. */
static size_t count_dot_clusters(const char *text)
{
    size_t opened = 0, closed = 0;
    bool quoted = false;
    for (const char *at = text; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        g_assert_false(quoted && *at == '\n');
        opened += !quoted && *at == '{';
        closed += !quoted && *at == '}';
    }
    g_assert_true(opened > 0 && opened == closed);
    return opened - 1;
}

static char *take_printable(MemoryFile *file, bool color)
{
    char *text = memory_file_text(file);
    memory_file_close(file);
    check_printable(text, color);
    return text;
}

size_t checked_report_close(CheckedReport *checked)
{
    g_assert_null(report_close(checked->report));
    g_autofree char *text = take_printable(&checked->text, checked->color);
    g_autofree char *json = take_printable(&checked->json, false);
    g_autofree char *sarif = take_printable(&checked->sarif, false);
    g_autofree char *dot = take_printable(&checked->dot, false);
    const size_t findings = count_json_findings(json);
    g_assert_cmpuint(count_sarif_results(sarif), ==, findings);
    g_assert_cmpuint(count_dot_clusters(dot), ==, findings);
    g_assert_true(findings == 0 || *text);
    return findings;
}
