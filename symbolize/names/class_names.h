/* Names the class of a lock: the member of a type that it is, outside any wrappers, or else the
 * variable. These functions load debug info. */
#pragma once

#include "symbolize/names/typed_memory.h"

/* Best first. */
typedef enum {
    CLASS_MEMBER,     /* "Peer::outbox_mutex", "Table::locks[]" */
    CLASS_VARIABLE,   /* "table_mutex", "*registry", "mu in main" */
    CLASS_POINTED_TO, /* "*Peer::mu" */
    CLASS_DOUBTFUL,   /* a member of what may be a wrapper */
    CLASS_NONE,
} ClassQuality;

typedef struct {
    ClassQuality quality;
    char *text;        /* may be NULL */
    char *key;         /* equal for one class in every program; NULL if there is no name */
    unsigned wrappers; /* how many members lie between it and the lock */
} ClassName;

#define NO_CLASS_NAME ((ClassName){.quality = CLASS_NONE})

void class_name_clear(ClassName *name);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ClassName, class_name_clear)

/* It always has a key, but no text without debug info. A lock of the program's `own` making may be
 * of any type. */
ClassName class_name_of_static(Place place, ObjectKind kind, bool is_own);
/* Replaces `best` if these Routes give a better name. Two that disagree leave it without a key. */
void class_name_improve(ClassName *best, const GArray *routes, Target *target, Address lock);
