/* Strict readers for the values of options. Each returns false unless all of the text is valid. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LONGEST_DURATION_HOURS = 100000 };

/* A decimal number, then ms, s (the default), m or h. Only zero gives 0. */
bool option_read_duration(const char *text, int64_t *microseconds);

bool option_read_number(const char *text, int least, int most, int *number);

/* `choices` is "a|b|c", and `index` counts from 0. */
bool option_read_choice(const char *text, const char *choices, int *index);
