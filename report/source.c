#include "report/source.h"

#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_LIMIT = 16 << 20, LINE_LIMIT = 1024 };

static char *read_line(FILE *file, off_t budget, int wanted)
{
    GString *text = g_string_new(NULL);
    for (int line = 1; budget > 0 && line <= wanted && text->len < LINE_LIMIT; budget--) {
        const int byte = getc_unlocked(file);
        if (byte == EOF || byte == '\0')
            break;
        if (byte == '\n')
            line++;
        else if (line == wanted)
            g_string_append_c(text, byte == '\t' ? ' ' : (char)byte);
    }
    const bool blank = *g_strstrip(text->str) == '\0';
    return g_string_free(text, blank);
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
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return NULL;
    }
    char *text = read_line(file, MIN(status.st_size, READ_LIMIT), line);
    (void)fclose(file);
    return text;
}
