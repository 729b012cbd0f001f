/* Lays the table of offsets out as arrays: a column for each build, and a row for each field. */
#pragma once

#include "runtimes/python/interpreter.h"

typedef struct {
    int minor;
    bool free_threaded;
} Build;

static const Build builds[] = PYTHON_BUILDS;

#define AS_ROW(name, ...) [PY_##name] = {__VA_ARGS__},
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct {
    int offset, published_at;
} table[PYTHON_FIELD_COUNT][G_N_ELEMENTS(builds)] = {PYTHON_FIELDS(AS_ROW)};
