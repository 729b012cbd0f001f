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

/* Fills in the root, and appends to the path, of the Route to an object in a module's data. */
PathMatch route_to_static(Route *route, Place place, ObjectKind kind);
/* "config->lock", or "file.lock in main". */
char *route_expression(const Route *route);
/* The best name by type that these Routes from frame variables agree on. */
RouteName route_type_name(const GArray *routes, ObjectKind kind);

/* The record of a selector. The members of an anonymous struct belong to the struct around it. */
Dwarf_Die route_owner_at(const GArray *path, guint selector);
/* The struct's own name or, if it has none, its typedef's; NULL for the standard library's. */
const char *route_record_name(Dwarf_Die record);
