#pragma once

#include <glib.h>
#include <stdint.h>

/* How many elements have a key below this one. Each starts with a uint64_t key, and they ascend. */
static inline guint sorted_count_below(GArray *array, uint64_t key)
{
    const size_t stride = g_array_get_element_size(array);
    guint low = 0, high = array->len;
    while (low < high) {
        const guint middle = low + (high - low) / 2;
        if (*(const uint64_t *)(const void *)(array->data + middle * stride) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
