#include "report/sink.h"

#include "report/write_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *sink_expand_path(const char *path)
{
    GString *name = g_string_new(NULL);
    for (const char *at = path; *at; at++) {
        if (at[0] == '%' && at[1] == 'p')
            g_string_append_printf(name, "%d", getpid());
        else
            g_string_append_c(name, *at);
        at += at[0] == '%' && (at[1] == 'p' || at[1] == '%');
    }
    return g_string_free(name, false);
}

bool same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

bool path_names_file(const char *path, const struct stat *file)
{
    struct stat named;
    return path && stat(path, &named) == 0 && same_file(&named, file);
}

/* A name such as /dev/stderr must share the stream's offset, and must not empty its log. */
static int standard_stream_named(const char *path)
{
    struct stat named, stream;
    if (stat(path, &named) != 0 || S_ISCHR(named.st_mode))
        return -1;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fstat(descriptor, &stream) == 0 && same_file(&named, &stream))
            return descriptor;
    return -1;
}

/* Above the standard three, any of which may be closed. */
static int private_copy(int descriptor)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int create(const char *path)
{
    const int opened = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (opened < 0 || opened > STDERR_FILENO)
        return opened;
    const int moved = private_copy(opened);
    close(opened);
    return moved;
}

Error *sink_open(Sink *sink, const char *option, const char *path)
{
    const bool dash = strcmp(path, "-") == 0;
    sink->name = dash ? g_strdup("standard output") : sink_expand_path(path);
    const int stream = dash ? STDOUT_FILENO : standard_stream_named(sink->name);
    sink->by_name = stream < 0;
    const bool is_new = sink->by_name && access(sink->name, F_OK) != 0;
    sink->descriptor = stream >= 0 ? private_copy(stream) : create(sink->name);
    if (sink->descriptor < 0 || fstat(sink->descriptor, &sink->status) != 0) {
        const char *cause = g_strerror(errno);
        g_autofree char *remedy = g_strdup_printf("give %s a file that you can write", option);
        return error_new(remedy, "cannot write the report to %s: %s", sink->name, cause);
    }
    sink->own_file = sink->by_name && S_ISREG(sink->status.st_mode);
    sink->created = is_new ? realpath(sink->name, NULL) : NULL;
    return NULL;
}

bool sink_is_open(const Sink *sink)
{
    return sink->descriptor >= 0;
}

static bool succeeded(Sink *sink, int failure)
{
    if (!sink->failure)
        sink->failure = failure;
    return failure == 0;
}

static bool cut_to(Sink *sink, off_t length)
{
    sink->trailer_written = false;
    return succeeded(sink, ftruncate(sink->descriptor, length) == 0 ? 0 : errno);
}

/* A piece that does not fit is taken out again, which leaves the earlier ones readable. */
static bool write_to_file(Sink *sink, const char *text)
{
    off_t end = lseek(sink->descriptor, 0, SEEK_END);
    if (sink->trailer_written && *sink->trailer) {
        end -= (off_t)strlen(sink->trailer);
        if (!cut_to(sink, end))
            return false;
    }
    g_autofree char *piece = g_strconcat(text, sink->trailer, NULL);
    const bool written = write_queue_add(sink->descriptor, piece, &sink->failure);
    sink->trailer_written = written || (cut_to(sink, end) && end > 0 &&
                                        write_queue_add(sink->descriptor, sink->trailer, NULL));
    return written;
}

off_t sink_length(const Sink *sink)
{
    return sink->own_file ? lseek(sink->descriptor, 0, SEEK_END) - (off_t)strlen(sink->trailer) : 0;
}

/* The file's text from `offset` on, or NULL. Our own descriptor is only for writing. */
static char *read_from(const Sink *sink, off_t offset)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", sink->descriptor);
    const off_t size = lseek(sink->descriptor, 0, SEEK_END) - offset;
    const int descriptor = offset >= 0 && size > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return NULL;
    g_autofree char *text = g_malloc0((size_t)size + 1);
    const bool is_whole = pread(descriptor, text, (size_t)size, offset) == size;
    close(descriptor);
    return is_whole ? g_steal_pointer(&text) : NULL;
}

void sink_replace(Sink *sink, off_t offset, const char *old, const char *new)
{
    g_autofree char *tail = sink->failure ? NULL : read_from(sink, offset);
    if (!tail || !g_str_has_prefix(tail, old) || !cut_to(sink, offset))
        return;
    g_autofree char *changed = g_strconcat(new, tail + strlen(old), NULL);
    sink->trailer_written = write_queue_add(sink->descriptor, changed, &sink->failure) ||
                            (cut_to(sink, offset) && write_queue_add(sink->descriptor, tail, NULL));
}

static bool lacks_last_newline(const Sink *sink)
{
    g_autofree char *last = read_from(sink, lseek(sink->descriptor, 0, SEEK_END) - 1);
    return last && *last != '\n';
}

bool sink_write(Sink *sink, const char *text)
{
    /* After a failure a document may lack its header or end in half a piece. */
    if (sink->failure && *sink->trailer)
        return false;
    if (write_queue_is_full(sink->descriptor)) {
        sink->dropped++;
        return false;
    }
    if (sink->appends && *text && lacks_last_newline(sink))
        write_to_file(sink, "\n");
    const bool written = sink->own_file ? write_to_file(sink, text)
                                        : write_queue_add(sink->descriptor, text, &sink->failure);
    sink->pieces += written;
    return written;
}

void sink_begin(Sink *sink, const char *header, const char *trailer)
{
    if (!sink_is_open(sink))
        return;
    g_clear_pointer(&sink->created, free);
    sink->trailer = trailer;
    if (sink->own_file && !sink->appends)
        cut_to(sink, 0);
    sink_write(sink, header);
    sink->pieces = 0;
}

void sink_end(Sink *sink)
{
    if (sink_is_open(sink) && !sink->own_file)
        write_queue_add(sink->descriptor, sink->trailer, &sink->failure);
}

Error *sink_close(Sink *sink)
{
    if (sink_is_open(sink))
        succeeded(sink, close(sink->descriptor) == 0 ? 0 : errno);
    struct stat now;
    if (sink->created && stat(sink->created, &now) == 0 && same_file(&now, &sink->status) &&
        now.st_size == 0)
        unlink(sink->created);
    free(sink->created);
    const bool full = sink->failure == ENOSPC || sink->failure == EDQUOT || sink->failure == EFBIG;
    Error *error = sink->failure ? error_new(full ? "make room, or write it elsewhere" : NULL,
                                             "cannot write the report to %s: %s", sink->name,
                                             g_strerror(sink->failure))
                                 : NULL;
    g_free(sink->name);
    *sink = SINK_CLOSED;
    return error;
}
