#include "report/source_line.h"

#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_LIMIT = 16 << 20, LINE_LIMIT = 1024, BLOCK_SIZE = 16 << 10, INDEX_STRIDE = 256 };

/* Where every 256th line starts, as far as this version of the file has been read. An amalgamation
 * is megabytes long, and each finding quotes it. */
static GArray *line_index_of(const struct stat *file)
{
    static GHashTable *files;
    if (!files)
        files = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    const int64_t version[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,
                               file->st_ctim.tv_sec, file->st_ctim.tv_nsec};
    g_autoptr(GBytes) key = g_bytes_new(version, sizeof version);
    GArray *line_index = g_hash_table_lookup(files, key);
    if (!line_index) {
        line_index = g_array_set_size(g_array_new(false, true, sizeof(off_t)), 1);
        g_hash_table_insert(files, g_steal_pointer(&key), line_index);
    }
    return line_index;
}

/* Fills `buffer` with a string, which is empty at `end` or at a NUL: that is not source code. */
static void read_text(int descriptor, off_t offset, off_t end, char *buffer, size_t size)
{
    const ssize_t got = pread(descriptor, buffer, MIN(size - 1, (size_t)(end - offset)), offset);
    buffer[MAX(got, 0)] = '\0';
}

/* Returns `end` if there is no such line. */
static off_t find_line(int descriptor, off_t end, GArray *line_index, guint lines_before)
{
    const guint nearest = MIN(lines_before / INDEX_STRIDE, line_index->len - 1);
    off_t offset = g_array_index(line_index, off_t, nearest);
    char block[BLOCK_SIZE];
    const char *at = "";
    for (guint passed = nearest * INDEX_STRIDE; passed < lines_before;) {
        if (!*at) {
            read_text(descriptor, offset, end, block, sizeof block);
            at = block;
        }
        if (!*at)
            return end;
        const char *stop = strchrnul(at, '\n');
        const bool whole = *stop == '\n';
        offset += stop + whole - at;
        at = stop + whole;
        if (whole && ++passed == line_index->len * INDEX_STRIDE)
            g_array_append_val(line_index, offset);
    }
    return offset;
}

char *source_line(const char *path, int line)
{
    /* Merely opening a device or a FIFO has effects, so look first. Files under /proc give a size
     * of 0 and are not read. */
    struct stat status;
    if (!path || line <= 0 || !g_path_is_absolute(path) || stat(path, &status) != 0 ||
        !S_ISREG(status.st_mode) || status.st_size == 0)
        return NULL;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return NULL;
    const off_t end = MIN(status.st_size, READ_LIMIT);
    const off_t start = find_line(descriptor, end, line_index_of(&status), (guint)line - 1);
    char text[LINE_LIMIT + 1];
    read_text(descriptor, start, end, text, sizeof text);
    close(descriptor);
    *strchrnul(text, '\n') = '\0';
    return *g_strstrip(g_strdelimit(text, "\t", ' ')) ? g_strdup(text) : NULL;
}
