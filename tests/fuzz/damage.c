#include "tests/fuzz/damage.h"

#include <string.h>

static unsigned below(GRand *chance, size_t limit)
{
    return (unsigned)g_rand_int_range(chance, 0, (int)limit);
}

/* Prefers one that is in use. */
static uint8_t *choose_field(uint8_t *bytes, size_t size, size_t width, GRand *chance)
{
    enum { ALIGNMENT = 4 };
    static const uint8_t zero[sizeof(uint64_t)];
    uint8_t *field;
    do
        field = bytes + below(chance, (size - width) / ALIGNMENT + 1) * ALIGNMENT;
    while (memcmp(field, zero, width) == 0 && below(chance, 4));
    return field;
}

void damage_field(uint8_t *bytes, size_t size, GRand *chance)
{
    const size_t width = below(chance, 2) ? sizeof(uint32_t) : sizeof(uint64_t);
    if (size < width)
        return;
    uint8_t *field = choose_field(bytes, size, width, chance);
    const unsigned kind = below(chance, 4);
    uint64_t value = 0;
    memcpy(&value, kind == 0 ? choose_field(bytes, size, width, chance) : field, width);
    const uint64_t power = 1ULL << below(chance, 8 * width);
    if (kind == 1)
        value += below(chance, 129) - 64ULL;
    else if (kind > 1)
        value = (kind == 2 ? power : -power) - below(chance, 2);
    memcpy(field, &value, width);
}
