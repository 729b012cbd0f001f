#include "runtimes/runtime.h"

#include <string.h>

const Runtime *const runtimes[] = {&glibc_runtime,  &musl_runtime, &abseil_runtime,
                                   &glib_runtime,   &rust_runtime, &parking_lot_runtime,
                                   &openmp_runtime, &cxx_runtime,  NULL};

unsigned runtime_parts_in(const Runtime *runtime, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (runtime->libc)
        return libc_file(path).libc == runtime->libc ? libc_file(path).parts : 0;
    for (const char *const *prefix = runtime->files; slash && prefix && *prefix; prefix++)
        if (g_str_has_prefix(slash + 1, *prefix))
            return PART_ALL;
    return 0;
}

static void add_type(GPtrArray *types, const LockType *type)
{
    if (type && !g_ptr_array_find(types, type, NULL))
        g_ptr_array_add(types, (gpointer)type);
    g_assert(types->len <= MOST_LOCK_TYPES && (!type || type->size <= LARGEST_LOCK));
}

static GPtrArray *all_types(void)
{
    static const LockType no_type;
    static GPtrArray *types;
    if (G_LIKELY(types))
        return types;
    add_type(types = g_ptr_array_new(), &no_type);
    for (const Runtime *const *runtime = runtimes; *runtime; runtime++) {
        for (size_t i = 0; i < (*runtime)->hook_count; i++)
            add_type(types, (*runtime)->hooks[i].type);
        add_type(types, (*runtime)->old_type);
    }
    return types;
}

unsigned lock_type_number(const LockType *type)
{
    guint number = 0;
    g_ptr_array_find(all_types(), type, &number);
    return number;
}

const LockType *lock_type_at(unsigned number)
{
    const GPtrArray *types = all_types();
    return g_ptr_array_index(types, number < types->len ? number : 0);
}
