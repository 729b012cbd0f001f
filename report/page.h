/* Lines for an 80-column terminal. Styles are always written, and stripped when unwanted: outside
 * text has been escaped, so every escape sequence on a page is one of these. */
#pragma once

#include <glib.h>

#define STYLE_ALARM "\033[1;31m"
#define STYLE_WARNING "\033[1;33m"
#define STYLE_STRONG "\033[1m"
#define STYLE_FAINT "\033[2m"
#define STYLE_PLACE "\033[36m"
#define STYLE_ADVICE "\033[32m"
#define STYLE_END "\033[0m"

enum { PAGE_COLUMNS = 80 };

int page_columns(const char *text);
/* Wraps at spaces; later lines hang by four more columns. */
void page_line(GString *page, int indent, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Ends a paragraph: one blank line, however often it is called. */
void page_gap(GString *page);
void page_strip_styles(GString *page);
