#include "base/error.h"

Error *error_new(const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Error *error = g_new(Error, 1);
    *error = (Error){g_strdup_vprintf(format, arguments), g_strdup(remedy), EXIT_OWN_FAILURE};
    va_end(arguments);
    return error;
}

void error_free(Error *error)
{
    if (!error)
        return;
    g_free(error->cause);
    g_free(error->remedy);
    g_free(error);
}
