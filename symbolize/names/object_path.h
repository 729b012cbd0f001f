/* The way from a variable to an object inside it or behind it, and how source code spells that. */
#pragma once

#include "symbolize/names/die_types.h"

typedef enum {
    STEP_MEMBER,
    STEP_ANONYMOUS, /* into an anonymous struct or union; not written */
    STEP_INDEX,
    STEP_DEREFERENCE,
    STEP_REFERENCE, /* leads elsewhere, but is not written */
} StepKind;

typedef struct {
    StepKind kind;
    const char *member;
    Dwarf_Die record; /* that has the member, before typedefs are peeled */
    uint64_t index;
} Step;

typedef enum { FIT_NO, FIT_YES, FIT_UNKNOWN /* the debug info omits the type there */ } Fit;

/* Appends the Steps to an object of this kind at an offset in the type, if there is one. */
Fit path_find(GArray *path, Dwarf_Die type, uint64_t offset, ObjectKind kind);

typedef enum {
    LINK_POINTER,
    LINK_REFERENCE,
    LINK_VECTOR, /* the next word points past the last element */
    LINK_STREAM, /* a FILE pointer */
} LinkKind;

/* A pointer inside a type that could lead to a lock. */
typedef struct {
    LinkKind kind;
    uint64_t offset;
    Dwarf_Die pointee;
    GArray *path; /* to the pointer itself */
} Link;

/* The type's Links, by offset; cached for the run. */
const GArray *path_links(Dwarf_Die type);

/* False where neither path_find() nor path_links() could find anything. */
bool path_may_hold_object(Dwarf_Die type);

/* `root` followed by the steps from `first` on: "table->buckets[17].lock". */
char *path_spell(const char *root, const GArray *path, size_t first);
