/* Remembers the potential deadlocks that have been reported, so that each is reported once, with
 * every command that hit it. */
#pragma once

#include "report/sink.h"
#include "report/view.h"

typedef enum { LIST_IN_JSON, LIST_IN_SARIF, LIST_PLACES } ListPlace;

typedef struct {
    char *identity, *summary;
    GPtrArray *commands;
    guint written;              /* how many of them the finding was written with */
    off_t offsets[LIST_PLACES]; /* of that list; 0 where it cannot be changed */
    bool is_known;
} Reported;

/* An array of pointers to Reported, which the caller unrefs. */
GPtrArray *repeats_new(void);
Reported *repeats_remember(GPtrArray *all, const Finding *finding);
/* If other commands have hit the same lines, adds this finding's commands to theirs. */
bool repeats_merge(GPtrArray *all, const Finding *finding);
/* Adds the commands that a finding has gained since it was remembered or merged. */
void repeats_update(GPtrArray *all, const Finding *finding);

/* Call it just after `piece` has been written. */
void repeats_note_piece(Reported *reported, ListPlace place, const Sink *sink, const char *piece);
/* Completes the lists in the file. */
void repeats_amend(const GPtrArray *all, ListPlace place, Sink *sink);
