/* These functions describe DWARF types. Each looks through typedefs and qualifiers. */
#pragma once

#include "base/locks.h"
#include "symbolize/source/die_tree.h"

enum { MAX_DIMENSIONS = 8 };

typedef struct {
    const char *name; /* "" for a base class and an anonymous struct or union */
    Dwarf_Die type;
    uint64_t offset, size; /* the size is 0 if unknown */
    bool bit_field;
} Member;

typedef struct {
    Dwarf_Die element;
    uint64_t element_size; /* never 0 */
    size_t dimensions;
    uint64_t counts[MAX_DIMENSIONS]; /* only the first can be 0, for unknown */
} ArrayShape;

Dwarf_Die type_peel(Dwarf_Die type);
int type_tag(Dwarf_Die type);
/* 0 if unknown. */
uint64_t type_size(Dwarf_Die type);
/* Whether the type's own name starts so. */
bool type_named(Dwarf_Die type, const char *prefix);
/* A struct, class or union whose definition is not in this unit. */
bool type_is_opaque(Dwarf_Die type);
bool type_is_polymorphic(Dwarf_Die type);
bool type_is_atomic(Dwarf_Die type);

/* The Members of a struct, class or union, or NULL for any other type. */
const GArray *type_members(Dwarf_Die type);
/* By name, among its own members and those of its bases and anonymous members. */
bool type_find_member(Dwarf_Die type, const char *name, Member *found);
bool type_array_shape(Dwarf_Die type, ArrayShape *shape);
/* What a pointer or reference leads to; false for void and for other types. */
bool type_pointee(Dwarf_Die type, Dwarf_Die *pointee);
/* Which synchronisation object it is, or OBJECT_NONE. */
ObjectKind type_lock_kind(Dwarf_Die type);

/* Whether a name belongs to the implementation, as `_M_mutex` and `__data` do. */
bool name_is_reserved(const char *name);
