#include "report/text_lines.h"

#include "report/escape.h"

#include <string.h>

enum { HANGING_INDENT = 4 };

static const char *after_style(const char *style)
{
    return strchr(style, 'm') + 1;
}

static int columns_between(const char *start, const char *end)
{
    int columns = 0;
    while (start < end) {
        if (*start == '\033') {
            start = after_style(start);
        } else {
            columns += character_columns(start);
            start = g_utf8_next_char(start);
        }
    }
    return columns;
}

int text_columns(const char *text)
{
    return columns_between(text, text + strlen(text));
}

/* A short parenthesis, such as a thread's id or a function's line, stays with the word before. */
static const char *word_end(const char *word)
{
    enum { SHORT_PARENTHESIS = 32 };
    const char *end = strchrnul(word, ' ');
    const char *close =
        g_str_has_prefix(end, " (") ? memchr(end, ')', strnlen(end, SHORT_PARENTHESIS)) : NULL;
    return close ? strchrnul(close, ' ') : end;
}

void text_line(GString *out, int indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_string_append_printf(out, "%*s", indent, "");
    int column = indent;
    for (const char *word = text; *word;) {
        const char *start = word + strspn(word, " "), *end = word_end(start);
        if (word != text && column + columns_between(word, end) > LINE_COLUMNS) {
            column = indent + HANGING_INDENT;
            g_string_append_printf(out, "\n%*s", column, "");
            word = start;
        }
        g_string_append_len(out, word, end - word);
        column += columns_between(word, end);
        word = end;
    }
    g_string_append_c(out, '\n');
}

void text_end_paragraph(GString *out)
{
    if (out->len > 1 && out->str[out->len - 2] != '\n')
        g_string_append_c(out, '\n');
}

void text_strip_styles(GString *out)
{
    size_t length = 0;
    for (const char *at = out->str; *at;) {
        if (*at == '\033')
            at = after_style(at);
        else
            out->str[length++] = *at++;
    }
    g_string_truncate(out, length);
}
