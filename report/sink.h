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

/* Empties the file. From here on, a regular file is a complete document after every write. */
void sink_begin(Sink *sink, const char *header, const char *trailer);
/* Never waits for a reader. False if the text is known to be lost. */
bool sink_write(Sink *sink, const char *text);
/* Ends the document on a stream. Call write_queue_flush() between this and sink_close(). */
void sink_end(Sink *sink);
/* Removes a new file that was never begun. Returns the first failure. Harmless on a closed sink. */
Error *sink_close(Sink *sink);

bool same_file(const struct stat *left, const struct stat *right);
