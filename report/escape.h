/* Makes text from a target or a user safe to show. The caller frees every result. */
#pragma once

/* Controls, invisible formatting characters and invalid bytes become \n, \x1b or \u202e. */
char *escape_text(const char *text);
/* Likewise, in double quotes that the text cannot close. */
char *escape_quoted(const char *text);
/* As escape_text, ending in "..." where it would pass `columns`. */
char *escape_within(const char *text, int columns);

/* Terminal columns of one character. */
int character_columns(const char *valid_utf8);
