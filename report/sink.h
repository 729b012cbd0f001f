/* Opens and writes one report file or stream, a whole piece at a time. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

typedef struct {
    int descriptor; /* -1 while closed */
    char *name;     /* for messages */
    struct stat status;
    bool by_name;        /* as opposed to a standard stream */
    char *created;       /* the real path of a new file, until the sink has begun */
    bool own_file;       /* a regular file opened by name, which may be cut short */
    bool appends;        /* the file keeps what it had */
    const char *trailer; /* ends the document */
    bool trailer_written;
    unsigned pieces;    /* written so far, after the header */
    unsigned dropped;   /* pieces that came while its queue was full */
    atomic_int failure; /* errno of the first failed write */
} Sink;

#define SINK_CLOSED ((Sink){.descriptor = -1, .trailer = ""})

/* Creates the file but leaves its contents, so that a mistake in the options destroys nothing. */
Error *sink_open(Sink *sink, const char *option, const char *path);
bool sink_is_open(const Sink *sink);

/* Empties the file, unless it appends. From here on, a regular file is a complete document after
 * every write. */
void sink_begin(Sink *sink, const char *header, const char *trailer);
/* Never waits for a reader. False if the text is known to be lost. */
bool sink_write(Sink *sink, const char *text);
/* Of a regular file, without its trailer; 0 for anything else. */
off_t sink_length(const Sink *sink);
/* Changes text that was written before, if it is still at `offset`. */
void sink_replace(Sink *sink, off_t offset, const char *old, const char *new);
/* Ends the document on a stream. Call write_queue_flush() between this and sink_close(). */
void sink_end(Sink *sink);
/* Removes a new file that was never begun. Returns the first failure. Harmless on a closed sink. */
Error *sink_close(Sink *sink);

/* With dlwatch's pid for %p. The caller frees it. */
char *sink_expand_path(const char *path);
bool path_names_file(const char *path, const struct stat *file);
bool same_file(const struct stat *left, const struct stat *right);
