/* TypedMemory is the memory whose type is known, from variables and what they point to. Pointers
 * are followed only when a search asks for it, and at most MAX_HOPS deep. */
#pragma once

#include "symbolize/names/object_path.h"
#include "symbolize/names/value_location.h"

enum { MAX_HOPS = 3 };

typedef struct TypedMemory TypedMemory;

typedef struct {
    Dwarf_Die die;
    Dwarf_Die function; /* zeroed for a static variable */
    bool parameter;
} RootVariable;

/* One way to an object. */
typedef struct {
    RootVariable root;
    GArray *path;   /* of Selector */
    guint last_hop; /* the selectors from here on stay inside one piece of memory */
    bool inferred;  /* the last index rests on the size of an allocation, not on a type */
} Route;

TypedMemory *typed_memory_new(Target *target);
void typed_memory_free(TypedMemory *memory);

/* `count` is 0, or the length of a variable-length array of `type`. The variable's pointers are
 * followed only if it is `initialised`. */
void typed_memory_add(TypedMemory *memory, RootVariable root, const VariableValue *value,
                      Dwarf_Die type, uint64_t count, bool initialised);

/* The Routes that reach an object through exactly this many pointers, earliest root first. */
GArray *typed_memory_routes(TypedMemory *memory, Address object, ObjectKind kind, int hops);
