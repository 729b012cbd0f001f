#include "base/notice.h"

#include <stdio.h>

static NoticeListener *current_listener;
static void *current_context;

void notice_set_listener(NoticeListener *listener, void *context)
{
    current_listener = listener;
    current_context = context;
}

void notice(NoticeKind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (current_listener) {
        current_listener(kind, text, current_context);
    } else if (kind != NOTICE_DETAIL) {
        g_autofree char *printable = g_strescape(text, NULL);
        fprintf(stderr, "dlwatch: %s\n", printable);
    }
}
