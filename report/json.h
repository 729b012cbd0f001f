/* Renders findings as JSON Lines, as docs/json.md describes them. */
#pragma once

#include "report/contention.h"

#include <jansson.h>

/* One line with its newline. The caller frees it. */
char *json_render(const Finding *finding);
char *json_render_contention(const Contention *contention);

/* A JSON string with U+FFFD for invalid bytes, or null for NULL. */
json_t *json_from_text(const char *untrusted);
/* An array of the first `count` strings. */
json_t *json_from_texts(const GPtrArray *untrusted, guint count);
/* "time", "host" and "commands", which SARIF has too. */
json_t *json_circumstances(const Finding *finding);
/* Releases `value` and returns it as one line of ASCII, between `before` and `after`. */
char *json_finish(const char *before, json_t *value, const char *after);
