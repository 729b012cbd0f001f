/* Checks JSON text and shows its members, building nothing. A baseline can be tens of megabytes
 * that the command has to wait for, and jansson would take seconds over them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *start;
    size_t length;
} Span;

static inline bool span_is(Span span, const char *text)
{
    return span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}

/* The key has no quotes, a string value has its own, and no escape is decoded. The outermost
 * object's members have depth 1. An object that repeats an earlier one may go unvisited. */
typedef void JsonVisitor(void *context, unsigned depth, Span key, Span value);

enum { JSON_SCAN_PADDING = 8 };

/* Returns the end of the value at the start of `text`, or NULL if it is invalid. The text must be
 * followed by JSON_SCAN_PADDING NULs. */
const char *json_scan(const char *text, JsonVisitor *visit, void *context);
