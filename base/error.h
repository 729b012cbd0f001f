/* Defines errors as values: a function that can fail returns NULL, or an Error that the caller
 * owns. */
#pragma once

#include <glib.h>

typedef enum {
    EXIT_FINDING = 66,
    EXIT_TIMEOUT = 124,
    EXIT_OWN_FAILURE = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
} ExitStatus;

typedef struct {
    char *cause;
    char *remedy; /* NULL when the user can do nothing about it */
    ExitStatus status;
} Error;

/* The format gives the cause. The status starts as EXIT_OWN_FAILURE. */
Error *error_new(const char *remedy, const char *format, ...) G_GNUC_PRINTF(2, 3);
void error_free(Error *error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Error, error_free)
