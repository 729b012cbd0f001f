#include "tests/fuzz/fake_target.h"

#include "base/each.h"
#include "tracee/live.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    Target target;
    const uint8_t *data;
    const char *libc_path;
} FakeTarget;

uint64_t own_file_start(const void *inside)
{
    Dl_info info;
    g_assert_true(dladdr(inside, &info));
    return (uintptr_t)info.dli_fbase;
}

void own_file_mappings(const void *inside, uint64_t base, GArray *mappings)
{
    g_autoptr(Target) self = live_target_new(getpid());
    const char *path = target_mapping_at(self, inside)->path;
    const int64_t shift = (int64_t)(base - own_file_start(inside));
    const GArray *all = target_mappings(self);
    EACH (const Mapping, mapping, all) {
        Mapping moved = *mapping;
        moved.start = address_add(moved.start, shift);
        moved.end = address_add(moved.end, shift);
        /* A symbolizer may have mapped the file again, as plain data. */
        const bool adjoins = mappings->len > 0 &&
                             g_array_index(mappings, Mapping, mappings->len - 1).end == moved.start;
        moved.path = g_intern_string(moved.path);
        if (mapping->path == path && (adjoins || moved.start == address_of(base)))
            g_array_append_val(mappings, moved);
    }
}

/* Through the library's own handle, as a sanitizer puts its wrappers in front. */
const void *own_libc_function(const char *name)
{
    static void *libc;
    libc = libc ? libc : dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    const void *function = dlsym(libc, name);
    g_assert_nonnull(function);
    return function;
}

uint64_t fake_libc_function(const char *name)
{
    static uint64_t start;
    const void *function = own_libc_function(name);
    start = start ? start : own_file_start(function);
    return FAKE_LIBC + (uintptr_t)function - start;
}

uint64_t fake_code_address(Input *input)
{
    static const char *const functions[] = {"getpid",
                                            "pthread_mutex_lock",
                                            "pthread_cond_wait",
                                            "pthread_barrier_wait",
                                            "sem_wait",
                                            "pthread_rwlock_rdlock",
                                            "pthread_rwlock_wrlock",
                                            "pthread_spin_lock",
                                            "localtime",
                                            "pthread_join",
                                            "syscall",
                                            "malloc"};
    enum { CALL = 0xe8, CALL_SIZE = 5, SEARCHED = 512 };
    const char *name = INPUT_PICK(input, functions);
    const uint8_t *code = own_libc_function(name);
    const unsigned offset = input_below(input, 256);
    /* The unwinder believes a return address only if it follows a call. */
    const uint8_t *call = offset % 4 ? memchr(code + offset, CALL, SEARCHED) : NULL;
    return fake_libc_function(name) + (call ? call + CALL_SIZE - code : offset / 4);
}

uint64_t fake_word(Input *input)
{
    static const uint32_t values[] = {0,    0,       1,          2,          3,          4,
                                      8,    0x10,    0x20,       0x40,       0x80,       6,
                                      4242, 0x10100, 0x40001092, 0x80000010, 0x80001092, ~0U};
    switch (input_below(input, 16)) {
    case 12:
        return input_number(input, 8);
    case 13:
        return fake_code_address(input);
    case 14:
    case 15:
        return FAKE_DATA + 4 * input_below(input, 256);
    default:
        return INPUT_PICK(input, values);
    }
}

static const GArray *libc_mappings(void)
{
    static GArray *mappings;
    if (!mappings) {
        mappings = g_array_new(false, false, sizeof(Mapping));
        own_file_mappings(own_libc_function("getpid"), FAKE_LIBC, mappings);
    }
    return mappings;
}

static int open_libc(Target *target G_GNUC_UNUSED, const Mapping *mapping G_GNUC_UNUSED)
{
    return open(g_array_index(libc_mappings(), Mapping, 0).path, O_RDONLY | O_CLOEXEC);
}

static size_t read_memory(Target *target, Address from, void *to, size_t size)
{
    const Mapping *mapping = target_mapping_at(target, from);
    if (!mapping)
        return 0;
    const uint64_t skipped = address_value(from) - address_value(mapping->start);
    size = MIN(size, address_value(mapping->end) - address_value(from));
    if (!*mapping->path) {
        memcpy(to, ((const FakeTarget *)target)->data + skipped, size);
        return size;
    }
    const int fd = open_libc(target, mapping);
    const ssize_t got = pread(fd, to, size, (off_t)(mapping->offset + skipped));
    close(fd);
    return got < 0 ? 0 : (size_t)got;
}

static void add_data(GArray *mappings, uint64_t start)
{
    const Mapping data = {.start = address_of(start),
                          .end = address_of(start + FAKE_DATA_SIZE),
                          .readable = true,
                          .writable = true,
                          .shared = start == FAKE_SHARED,
                          .path = g_intern_static_string("")};
    g_array_append_val(mappings, data);
}

static void list_mappings(Target *target, GArray *mappings)
{
    add_data(mappings, FAKE_DATA);
    add_data(mappings, FAKE_SHARED);
    EACH (const Mapping, real, libc_mappings()) {
        Mapping renamed = *real;
        renamed.path = ((const FakeTarget *)target)->libc_path;
        g_array_append_val(mappings, renamed);
    }
}

static uint64_t read_auxv(Target *target G_GNUC_UNUSED, uint64_t type G_GNUC_UNUSED)
{
    return 0;
}

static void free_fake(Target *target)
{
    g_free(target);
}

Target *fake_target_new(const uint8_t data[FAKE_DATA_SIZE], const char *libc_path)
{
    static const TargetOps ops = {read_memory, list_mappings, open_libc, read_auxv, free_fake};
    FakeTarget *fake = g_new(FakeTarget, 1);
    *fake = (FakeTarget){{.ops = &ops, .pid = FAKE_PID}, data, g_intern_string(libc_path)};
    return &fake->target;
}
