/* Parses suppression files. */
#include "report/suppressions.h"

#include "report/escape.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { FILE_LIMIT_MIB = 16, QUOTED_COLUMNS = 60 };

static const char *const TYPES[] = {"deadlock", "race",   "race_top",        "mutex",
                                    "thread",   "signal", "called_from_lib", NULL};

static void clear_rule(void *data)
{
    Suppression *rule = data;
    g_free(rule->pattern);
    g_strfreev(rule->pieces);
    g_free(rule->path);
}

GArray *suppressions_new(void)
{
    GArray *rules = g_array_new(false, false, sizeof(Suppression));
    g_array_set_clear_func(rules, clear_rule);
    return rules;
}

/* Reads as a stream, so that a pipe works and an endless device is refused. */
static Error *read_file(const char *path, GString *text)
{
    FILE *file = fopen(path, "re");
    int failure = file ? 0 : errno;
    while (file && !failure && !feof(file) && text->len <= FILE_LIMIT_MIB << 20) {
        char block[BUFSIZ];
        g_string_append_len(text, block, (gssize)fread(block, 1, sizeof block, file));
        failure = ferror(file) ? errno : 0;
    }
    if (file)
        (void)fclose(file);
    if (failure)
        return error_new("check the name given to --suppressions",
                         "cannot read the suppressions in %s: %s", path, g_strerror(failure));
    if (text->len > FILE_LIMIT_MIB << 20)
        return error_new("check the name given to --suppressions",
                         "%s is over the limit of %d MiB for a suppression file", path,
                         FILE_LIMIT_MIB);
    if (memchr(text->str, '\0', text->len))
        return error_new("save it as UTF-8", "%s has NUL bytes: it is UTF-16, or not text", path);
    return NULL;
}

/* Editors and web pages leave no-break spaces, zero-width spaces and byte-order marks behind. */
static bool is_blank(const char *at)
{
    const gunichar character = g_utf8_get_char_validated(at, -1);
    return g_unichar_validate(character) &&
           (g_unichar_isspace(character) || character == 0xfeff || character == 0x200b);
}

static char *trim(char *text)
{
    while (is_blank(text))
        text = g_utf8_next_char(text);
    char *end = text;
    for (char *at = text; *at;) {
        if (is_blank(at))
            at = g_utf8_next_char(at);
        else
            end = ++at;
    }
    *end = '\0';
    return text;
}

static Suppression compile(const char *type, const char *pattern, const char *path, unsigned line)
{
    const bool at_start = *pattern == '^';
    const char *body = pattern + at_start, *end = strchrnul(body, '$');
    g_autofree char *inner = g_strndup(body, (size_t)(end - body));
    return (Suppression){
        .type = g_intern_string(type),
        .pattern = g_strdup(pattern),
        .pieces = g_strsplit(inner, "*", -1),
        .at_start = at_start,
        .at_end = *end == '$',
        .path = g_strdup(path),
        .line = line,
    };
}

static Error *parse_line(GArray *rules, char *text, const char *path, unsigned line)
{
    if (*text == '\0' || *text == '#')
        return NULL;
    char *colon = strchr(text, ':');
    if (colon)
        *colon = '\0';
    const char *type = trim(text);
    if (!colon || !g_strv_contains(TYPES, type)) {
        g_autofree char *shown = escape_within(type, QUOTED_COLUMNS);
        g_autofree char *types = g_strjoinv(", ", (char **)TYPES);
        g_autofree char *remedy = g_strconcat("write TYPE:PATTERN, with one of ", types, NULL);
        return error_new(remedy, "%s:%u: %s \"%s\"", path, line,
                         colon ? "unknown suppression type" : "no colon in", shown);
    }
    const char *pattern = trim(colon + 1);
    if (*pattern == '\0')
        return error_new("name a function, source file or module after the colon",
                         "%s:%u: empty pattern after \"%s:\"", path, line, type);
    const Suppression rule = compile(type, pattern, path, line);
    g_array_append_val(rules, rule);
    return NULL;
}

Error *suppressions_read(GArray *rules, const char *path)
{
    g_autoptr(GString) text = g_string_new(NULL);
    Error *error = read_file(path, text);
    unsigned line = 1;
    for (char *at = text->str; *at && !error; line++) {
        char *end = at + strcspn(at, "\r\n");
        char *next = end + (g_str_has_prefix(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        error = parse_line(rules, trim(at), path, line);
        at = next;
    }
    return error;
}
