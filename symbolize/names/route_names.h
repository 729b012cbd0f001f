/* These functions turn the Routes to an object into its name. */
#pragma once

#include "symbolize/names/typed_memory.h"

/* Best first. */
typedef enum {
    NAME_MEMBER,     /* "Account::mu" */
    NAME_ELEMENT,    /* "Table::locks[3]", "forks[2] in main"; also a stream, "log in main" */
    NAME_POINTED_TO, /* "*Account::mu" */
    NAME_LOCK_PART,  /* "Spinlock::word" */
    NAME_NONE,
} NameQuality;

typedef struct {
    char *text; /* NULL if there is none, or the routes disagree */
    NameQuality quality;
    bool from_c;
} RouteName;

/* "config->lock", or "file.lock in main". */
char *route_expression(const Route *route);
/* The best name by type that these Routes from frame variables agree on. */
RouteName route_type_name(const GArray *routes, ObjectKind kind);
