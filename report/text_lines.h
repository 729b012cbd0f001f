/* Wraps and styles lines for an 80-column terminal. Styles are always written, and stripped when
 * unwanted. Callers must escape outside text, so that every escape sequence is one of these. */
#pragma once

#include <glib.h>

#define STYLE_ALARM "\033[1;31m"
#define STYLE_WARNING "\033[1;33m"
#define STYLE_STRONG "\033[1m"
#define STYLE_FAINT "\033[2m"
#define STYLE_PLACE "\033[36m"
#define STYLE_ADVICE "\033[32m"
#define STYLE_END "\033[0m"

enum { LINE_COLUMNS = 80 };

/* Styles take no columns. */
int text_columns(const char *text);
/* Wraps at spaces; later lines hang by four more columns. */
void text_line(GString *out, int indent, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Ends a paragraph: one blank line, however often it is called. */
void text_end_paragraph(GString *out);
void text_strip_styles(GString *out);
