#include "tests/fuzz/memory_file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

MemoryFile memory_file_new(const void *bytes, size_t size)
{
    MemoryFile file = {.fd = memfd_create("fuzz", MFD_CLOEXEC)};
    g_assert_true(file.fd >= 0 && write(file.fd, bytes, size) == (ssize_t)size);
    g_snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

void memory_file_close(MemoryFile *file)
{
    close(file->fd);
}

char *memory_file_text(const MemoryFile *file)
{
    char *text;
    size_t size;
    g_assert_true(g_file_get_contents(file->path, &text, &size, NULL));
    g_assert_cmpuint(strlen(text), ==, size);
    return text;
}
