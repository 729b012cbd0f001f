#include "cli/option_values.h"

#include <glib.h>
#include <math.h>

static const double SECOND = G_USEC_PER_SEC, HOUR = 3600.0 * G_USEC_PER_SEC;

/* 0 if there is no such unit. */
static double unit_microseconds(const char *unit, size_t length)
{
    const struct {
        const char *name;
        double microseconds;
    } units[] = {
        {"", SECOND}, {"ms", SECOND / 1000}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", HOUR}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strlen(units[i].name) == length && strncmp(unit, units[i].name, length) == 0)
            return units[i].microseconds;
    return 0;
}

const char *option_read_duration(const char *text, int64_t *microseconds)
{
    static const char NUMERALS[] = "0123456789.";
    double total = 0, last_scale = INFINITY;
    const char *at = text;
    if (*at == '-')
        return "is negative";
    do {
        /* strtod alone would also take signs, spaces, exponents, hexadecimal and "inf". */
        const char *unit = at + strspn(at, NUMERALS);
        g_autofree char *number = g_strndup(at, (size_t)(unit - at));
        char *end;
        const double count = g_ascii_strtod(number, &end);
        const size_t length = strcspn(unit, NUMERALS);
        const double scale = unit_microseconds(unit, length);
        if (!*number)
            return "does not start with a number";
        if (*end || *unit == ',')
            return "has a malformed number";
        if (scale == 0)
            return memchr(unit, ' ', length) ? "has a space" : "has an unknown unit";
        if (length == 0 && at != text)
            return "lacks its last unit";
        if (scale >= last_scale)
            return "must have its larger units first, and each only once";
        total += count * scale;
        last_scale = scale;
        at = unit + length;
    } while (*at);
    if (total > LONGEST_DURATION_HOURS * HOUR)
        return "is longer than " G_STRINGIFY(LONGEST_DURATION_HOURS) "h";
    *microseconds = total > 0 && total < 1 ? 1 : llround(total);
    return NULL;
}

bool option_read_size(const char *text, size_t *bytes)
{
    static const char PREFIXES[] = "KMG";
    const char *unit = text + strspn(text, "0123456789");
    g_autofree char *digits = g_strndup(text, (size_t)(unit - text));
    const char *prefix = *unit ? strchr(PREFIXES, g_ascii_toupper(*unit)) : NULL;
    const int shift = prefix ? 10 * (int)(prefix - PREFIXES + 1) : 0;
    if (prefix)
        unit += g_ascii_strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    guint64 count;
    if ((*unit && g_ascii_strcasecmp(unit, "B") != 0) ||
        !g_ascii_string_to_unsigned(digits, 10, 1, SIZE_MAX >> shift, &count, NULL))
        return false;
    *bytes = count << shift;
    return true;
}

const char *option_find_lock_separator(const char *text)
{
    if (strchr(text, '/') == strrchr(text, '/'))
        return strchr(text, '/');
    const char *separator = NULL;
    int depth = 0;
    for (const char *at = text; *at; at++) {
        depth += (strchr("(<[", *at) != NULL) - (strchr(")>]", *at) != NULL);
        if (*at != '/' || depth > 0)
            continue;
        if (separator)
            return NULL;
        separator = at;
    }
    return separator;
}
