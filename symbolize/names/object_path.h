/* A path is the Selectors that lead from a variable to an object inside it or behind it. These
 * functions find paths, and spell them as source code does. */
#pragma once

#include "symbolize/names/die_types.h"

typedef enum {
    SELECTOR_MEMBER,
    SELECTOR_ANONYMOUS, /* into an anonymous struct or union; not written */
    SELECTOR_BASE,      /* into a base class; not written */
    SELECTOR_INDEX,
    SELECTOR_DEREFERENCE,
    SELECTOR_REFERENCE, /* leads elsewhere, but is not written */
} SelectorKind;

typedef struct {
    SelectorKind kind;
    const char *member;
    Dwarf_Die record; /* that has the member, before typedefs are peeled */
    uint64_t index;
} Selector;

typedef enum {
    MATCH_NO,
    MATCH_YES,
    MATCH_UNKNOWN /* the debug info omits the type there */
} PathMatch;

/* Appends the Selectors to an object of this kind at an offset in the type, if there is one. */
PathMatch path_find(GArray *path, Dwarf_Die type, uint64_t offset, ObjectKind kind);

typedef enum {
    POINTER_PLAIN,
    POINTER_REFERENCE,
    POINTER_VECTOR, /* the next word points past the last element */
    POINTER_STREAM, /* a FILE pointer */
} PointerKind;

/* A pointer inside a type that could lead to a lock. */
typedef struct {
    PointerKind kind;
    uint64_t offset;
    Dwarf_Die pointee;
    GArray *path; /* to the pointer itself */
} PointerField;

/* The type's PointerFields, by offset; cached for the run. */
const GArray *path_pointer_fields(Dwarf_Die type);

/* False where neither path_find() nor path_pointer_fields() could find anything. */
bool path_may_hold_object(Dwarf_Die type);

/* False if the types alone show that no object of this kind lies within that many pointers. */
bool path_may_lead_to(Dwarf_Die type, ObjectKind kind, int hops);

/* `root` followed by the selectors from `first` on: "table->buckets[17].lock". */
char *path_spell(const char *root, const GArray *path, size_t first);
