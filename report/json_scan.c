#include "report/json_scan.h"

#include <glib.h>
#include <stdint.h>

enum { DEEPEST = 64, REMEMBERED = 32 };

typedef struct {
    JsonVisitor *visit;
    void *context;
    Span seen[REMEMBERED]; /* the latest objects that hold no others */
    size_t seen_count;
} Scanner;

static const char *skip_spaces(const char *at)
{
    while (G_UNLIKELY((unsigned char)*at <= ' ') &&
           (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* `at` follows the backslash. */
static const char *skip_escape(const char *at)
{
    enum { CODE_DIGITS = 4 };
    if (*at != 'u')
        return *at && strchr("\"\\/bfnrt", *at) ? at + 1 : NULL;
    for (int i = 1; i <= CODE_DIGITS; i++)
        if (!g_ascii_isxdigit(at[i]))
            return NULL;
    return at + 1 + CODE_DIGITS;
}

/* The first quote, backslash or control character. It tests eight bytes at a time; a borrow can
 * mark a byte wrongly, but only after one that is marked rightly. */
static inline const char *find_special(const char *at)
{
    const uint64_t ones = 0x0101010101010101;
    for (;; at += JSON_SCAN_PADDING) {
        uint64_t bytes;
        memcpy(&bytes, at, sizeof bytes);
        bytes = GUINT64_FROM_LE(bytes);
        /* The first xor swaps the quote with the space, which puts it next to the controls. */
        const uint64_t below = ((bytes ^ ones * 2) - ones * ('!')) | ((bytes ^ ones * '\\') - ones);
        const uint64_t marks = below & ~bytes & ones * 0x80;
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
}

static inline const char *skip_string(const char *at)
{
    at = find_special(at + 1);
    while (G_UNLIKELY(*at != '"')) {
        if (*at != '\\' || !(at = skip_escape(at + 1)))
            return NULL;
        at = find_special(at);
    }
    return at + 1;
}

/* NULL if there are none. */
static const char *skip_digits(const char *start)
{
    const char *at = start;
    while (*at >= '0' && *at <= '9')
        at++;
    return at == start ? NULL : at;
}

static const char *skip_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(at);
    if (at && *at == '.')
        at = skip_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *skip_word(const char *at, const char *word)
{
    for (; *word; word++, at++)
        if (*at != *word)
            return NULL;
    return at;
}

static const char *scan_container(Scanner *scanner, const char *at, unsigned depth);

/* Most of a finding is frames, and most of those come several times. */
static const char *scan_object(Scanner *scanner, const char *at, unsigned depth)
{
    const char *brace = strchr(at, '}');
    if (!brace)
        return NULL;
    const Span object = {at, (size_t)(brace + 1 - at)};
    for (size_t i = 0; i < MIN(scanner->seen_count, REMEMBERED); i++)
        if (scanner->seen[i].length == object.length &&
            memcmp(scanner->seen[i].start, at, object.length) == 0)
            return brace + 1;
    const char *end = scan_container(scanner, at, depth);
    if (end == brace + 1)
        scanner->seen[scanner->seen_count++ % REMEMBERED] = object;
    return end;
}

static inline const char *scan_value(Scanner *scanner, const char *at, unsigned depth)
{
    switch (*at) {
    case '"':
        return skip_string(at);
    case '{':
        return depth < DEEPEST ? scan_object(scanner, at, depth + 1) : NULL;
    case '[':
        return depth < DEEPEST ? scan_container(scanner, at, depth + 1) : NULL;
    case 't':
        return skip_word(at, "true");
    case 'f':
        return skip_word(at, "false");
    case 'n':
        return skip_word(at, "null");
    default:
        return skip_number(at);
    }
}

static const char *scan_member(Scanner *scanner, const char *key, unsigned depth)
{
    const char *key_end = *key == '"' ? skip_string(key) : NULL;
    const char *colon = key_end ? skip_spaces(key_end) : NULL;
    if (!colon || *colon != ':')
        return NULL;
    const char *value = skip_spaces(colon + 1), *end = scan_value(scanner, value, depth);
    if (end)
        scanner->visit(scanner->context, depth, (Span){key + 1, (size_t)(key_end - key) - 2},
                       (Span){value, (size_t)(end - value)});
    return end;
}

static const char *scan_container(Scanner *scanner, const char *at, unsigned depth)
{
    const char closer = *at == '{' ? '}' : ']';
    at = skip_spaces(at + 1);
    if (*at == closer)
        return at + 1;
    while (
        (at = closer == '}' ? scan_member(scanner, at, depth) : scan_value(scanner, at, depth))) {
        at = skip_spaces(at);
        if (*at != ',')
            return *at == closer ? at + 1 : NULL;
        at = skip_spaces(at + 1);
    }
    return NULL;
}

const char *json_scan(const char *text, JsonVisitor *visit, void *context)
{
    return scan_value(&(Scanner){visit, context, .seen_count = 0}, text, 0);
}
