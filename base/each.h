/* Defines typed loops over GLib's arrays. Elements appended by the body are visited too. */
#pragma once

#include <glib.h>

#define EACH_STEP(array, Type, name, element)                                                      \
    for (guint name##_index = 0, name##_open = 1; name##_open; name##_open = 0)                    \
        for (Type * name; name##_index < (array)->len && ((name) = (element), 1); name##_index++)

/* `name` points at each element of a GArray, and `name_index` counts. */
#define EACH(Type, name, array)                                                                    \
    EACH_STEP(array, Type, name, &g_array_index(array, Type, name##_index))

/* `name` is each pointer in a GPtrArray. */
#define EACH_POINTER(Type, name, array)                                                            \
    EACH_STEP(array, Type, name, g_ptr_array_index(array, name##_index))
