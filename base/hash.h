/* Mixes two words into one. The recorder uses it too, so it calls no library. */
#pragma once

#include <stdint.h>

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
    const unsigned __int128 product =
        (unsigned __int128)(a ^ 0x9e3779b97f4a7c15) * (b ^ 0xd6e8feb86659fd93);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
