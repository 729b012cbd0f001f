#include "supervisor/option_values.h"

#include <glib.h>
#include <math.h>

static const double SECOND = G_USEC_PER_SEC, HOUR = 3600.0 * G_USEC_PER_SEC;

/* 0 if there is no such unit. */
static double unit_microseconds(const char *unit)
{
    const struct {
        const char *name;
        double microseconds;
    } units[] = {
        {"", SECOND}, {"ms", SECOND / 1000}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", HOUR}};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (g_str_equal(unit, units[i].name))
            return units[i].microseconds;
    return 0;
}

bool option_read_duration(const char *text, int64_t *microseconds)
{
    /* strtod alone would also take signs, spaces, exponents, hexadecimal and "inf". */
    const size_t length = strspn(text, "0123456789.");
    char *unit;
    const double count = g_ascii_strtod(text, &unit);
    const double scale = unit_microseconds(unit);
    const double total = count * scale;
    if (length == 0 || unit != text + length || scale == 0 || total > LONGEST_DURATION_HOURS * HOUR)
        return false;
    *microseconds = total > 0 && total < 1 ? 1 : llround(total);
    return true;
}

bool option_read_number(const char *text, int least, int most, int *number)
{
    guint64 value;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        return false;
    *number = (int)value;
    return true;
}

bool option_read_choice(const char *text, const char *choices, int *index)
{
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    for (int i = 0; words[i]; i++) {
        if (g_str_equal(text, words[i])) {
            *index = i;
            return true;
        }
    }
    return false;
}
