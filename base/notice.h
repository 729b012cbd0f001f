/* Lets the layers below report/ show the user a line. */
#pragma once

#include <glib.h>

typedef enum {
    NOTICE_BLIND,    /* something goes unwatched or unnamed */
    NOTICE_PROGRESS, /* why dlwatch is taking long */
    NOTICE_DETAIL,   /* for -v */
} NoticeKind;

typedef void NoticeListener(NoticeKind kind, const char *text, void *context);

/* There is one listener for the process. Without it, notices go to standard error. */
void notice_set_listener(NoticeListener *listener, void *context);
void notice(NoticeKind kind, const char *format, ...) G_GNUC_PRINTF(2, 3);
