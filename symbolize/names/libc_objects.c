#include "symbolize/names/libc_objects.h"

#include "symbolize/elf/module_private.h"

#include <pthread.h>

Address libc_stream_lock(Target *target, Address stream)
{
    enum { GLIBC_MAGIC = 0xfbad, GLIBC_LOCK_POINTER = 0x88, MUSL_LOCK = 140 };
    if (target_read_u32(target, stream) >> 16 != GLIBC_MAGIC)
        return address_add(stream, MUSL_LOCK);
    return address_of(target_read_u64(target, address_add(stream, GLIBC_LOCK_POINTER)));
}

static const char *stream_name(Layout *layout, Module *module, Address word)
{
    static const struct {
        const char *name, *glibc, *musl;
    } streams[] = {
        {"stdin", "_IO_2_1_stdin_", "__stdin_FILE"},
        {"stdout", "_IO_2_1_stdout_", "__stdout_FILE"},
        {"stderr", "_IO_2_1_stderr_", "__stderr_FILE"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        Extent extent;
        if (!module_find_symbol(module, streams[i].glibc, &extent) &&
            !module_find_symbol(module, streams[i].musl, &extent))
            continue;
        const Address stream = layout_address(layout, (Place){module, extent.offset});
        if (libc_stream_lock(layout_target(layout), stream) == word)
            return streams[i].name;
    }
    return NULL;
}

static bool is_recursive_mutex(Target *target, Address mutex)
{
    return target_read_u32(target, address_add(mutex, offsetof(pthread_mutex_t, __data.__kind))) ==
           PTHREAD_MUTEX_RECURSIVE;
}

/* Their offsets vary between builds, but the load, list and TLS locks always lie in a row. */
static const char *loader_lock_name(Target *target, Address mutex)
{
    const int64_t size = sizeof(pthread_mutex_t);
    if (!is_recursive_mutex(target, address_add(mutex, -size)))
        return "the loader's lock";
    return is_recursive_mutex(target, address_add(mutex, -2 * size)) ? "the loader's TLS lock"
                                                                     : "the loader's list lock";
}

const char *libc_object_name(Layout *layout, Address object, ObjectKind kind)
{
    const Place place = layout_locate(layout, object);
    Extent loader;
    if (!place.module)
        return NULL;
    if (kind == OBJECT_LIBC_LOCK || kind == OBJECT_FUTEX)
        return stream_name(layout, place.module, object);
    if (kind == OBJECT_MUTEX && module_find_symbol(place.module, "_rtld_global", &loader) &&
        place.offset - loader.offset < loader.size)
        return is_recursive_mutex(layout_target(layout), object)
                   ? loader_lock_name(layout_target(layout), object)
                   : "a lock of the loader";
    return NULL;
}

uint64_t libc_allocation_size(Target *target, Address start)
{
    enum { PREVIOUS_IN_USE = 1, MAPPED = 2, FLAGS = 7, WORD = 8, ALIGNMENT = 16, SMALLEST = 32 };
    if (address_value(start) % ALIGNMENT != 0)
        return 0;
    const uint64_t header = target_read_u64(target, address_add(start, -WORD));
    const uint64_t size = header & ~(uint64_t)FLAGS;
    const Mapping *mapping = target_mapping_at(target, start);
    if (!mapping || mapping->path[0] == '/' || g_str_equal(mapping->path, "[stack]") ||
        size < SMALLEST || size % ALIGNMENT != 0 ||
        size - ALIGNMENT > address_value(mapping->end) - address_value(start))
        return 0;
    if (header & MAPPED)
        return address_value(start) % PAGE_BYTES == ALIGNMENT && size % PAGE_BYTES == 0
                   ? size - ALIGNMENT
                   : 0;
    const uint64_t next = target_read_u64(target, address_add(start, (int64_t)size - WORD));
    const bool sound = (next & (PREVIOUS_IN_USE | MAPPED | WORD)) == PREVIOUS_IN_USE &&
                       next > ALIGNMENT && next <= UINT32_MAX;
    return sound ? size - WORD : 0;
}
