/* A Bloom filter of the identifiers in some text. It tells cheaply that a word is not among them.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t bits[8];
} WordFilter;

static inline void word_filter_add(WordFilter *filter, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint64_t hash = 0;
        for (; i < length && (g_ascii_isalnum(text[i]) || text[i] == '_'); i++)
            hash = hash * 33 + (unsigned char)text[i];
        if (hash == 0)
            continue;
        hash *= 0x9e3779b97f4a7c15;
        filter->bits[hash >> 61] |= 1ULL << (hash >> 55 & 63) | 1ULL << (hash >> 49 & 63);
    }
}

static inline bool word_filter_may_include(const WordFilter *whole, const WordFilter *part)
{
    for (size_t i = 0; i < G_N_ELEMENTS(whole->bits); i++)
        if (part->bits[i] & ~whole->bits[i])
            return false;
    return true;
}
