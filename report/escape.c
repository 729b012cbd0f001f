#include "report/escape.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static bool is_visible(gunichar character)
{
    const GUnicodeType type = g_unichar_type(character);
    return g_unichar_isprint(character) && type != G_UNICODE_LINE_SEPARATOR &&
           type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

/* Returns where the next character starts. */
static const char *append_character(GString *out, const char *text)
{
    const gunichar character = g_utf8_get_char_validated(text, -1);
    if (!g_unichar_validate(character)) {
        g_string_append_printf(out, "\\x%02x", (unsigned char)*text);
        return text + 1;
    }
    if (is_visible(character))
        g_string_append_unichar(out, character);
    else if (character == '\n')
        g_string_append(out, "\\n");
    else if (character < 0x80)
        g_string_append_printf(out, "\\x%02x", character);
    else
        g_string_append_printf(out, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
    return g_utf8_next_char(text);
}

char *escape_text(const char *text)
{
    GString *out = g_string_new(NULL);
    while (*text)
        text = append_character(out, text);
    return g_string_free(out, false);
}

char *escape_quoted(const char *text)
{
    GString *out = g_string_new("\"");
    while (*text) {
        if (*text == '"' || *text == '\\')
            g_string_append_c(out, '\\');
        text = append_character(out, text);
    }
    return g_string_free(g_string_append_c(out, '"'), false);
}

int character_columns(const char *valid_utf8)
{
    const gunichar character = g_utf8_get_char(valid_utf8);
    if (g_unichar_iszerowidth(character))
        return 0;
    return g_unichar_iswide(character) ? 2 : 1;
}

char *escape_within(const char *text, int columns)
{
    static const char ellipsis[] = "...";
    GString *out = g_string_new(NULL);
    size_t cut = 0;
    for (int used = 0; *text;) {
        const size_t start = out->len;
        text = append_character(out, text);
        for (const char *added = out->str + start; *added; added = g_utf8_next_char(added))
            used += MAX(1, character_columns(added)); /* combining marks must run out too */
        if (used > columns) {
            g_string_append(g_string_truncate(out, cut), ellipsis);
            break;
        }
        if (used + (int)strlen(ellipsis) <= columns)
            cut = out->len;
    }
    return g_string_free(out, false);
}
