/* Parses the values of options. Each function fails unless all of the text is valid. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LONGEST_DURATION_HOURS 100000

/* Seconds, or decimal numbers with the units h, m, s and ms, as in 1m30s. Only zero gives 0.
 * Returns NULL, or what is wrong with the text, such as "is negative". */
const char *option_read_duration(const char *text, int64_t *microseconds);

/* A whole number above 0 of bytes, or of K, M or G (powers of 1024) with an optional B or iB. */
bool option_read_size(const char *text, size_t *bytes);

/* The only slash of LOCK/UNLOCK that is outside brackets, or NULL. */
const char *option_find_lock_separator(const char *text);
