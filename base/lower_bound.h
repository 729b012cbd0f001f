/* Defines the binary search of a sorted sequence. */
#pragma once

#include <stddef.h>

/* The first `index` below `count` for which `is_before` is false, or else `count`. That expression
 * of `index` must be true of some leading elements and of no others. */
#define LOWER_BOUND(index, count, is_before)                                                       \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            const size_t index = low_ + (high_ - low_) / 2;                                        \
            if (is_before)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = index;                                                                     \
        }                                                                                          \
        low_;                                                                                      \
    })
