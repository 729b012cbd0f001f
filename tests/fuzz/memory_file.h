/* A regular file that is in no folder, so that fuzzing writes nothing to disk. */
#pragma once

#include <glib.h>

typedef struct {
    int fd;
    char path[32];
} MemoryFile;

MemoryFile memory_file_new(const void *bytes, size_t size);
void memory_file_close(MemoryFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(MemoryFile, memory_file_close)

/* Its contents, which must have no NUL. The caller frees them. */
char *memory_file_text(const MemoryFile *file);
