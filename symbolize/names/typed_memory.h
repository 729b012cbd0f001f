/* Memory whose type is known, from variables and what they point to. Pointers are followed only
 * when a search asks for it, and only so far. */
#pragma once

#include "symbolize/names/object_path.h"
#include "symbolize/names/value_location.h"

enum { MAX_HOPS = 3 };

typedef struct TypedMemory TypedMemory;

typedef struct {
    Dwarf_Die die;
    Dwarf_Die function; /* zeroed for a static variable */
    bool parameter;
} Root;

/* One way to an object. */
typedef struct {
    Root root;
    GArray *path;   /* of Step */
    guint last_hop; /* the steps from here on stay inside one piece of memory */
    bool inferred;  /* the last index rests on the size of an allocation, not on a type */
} Route;

TypedMemory *typed_memory_new(Target *target);
void typed_memory_free(TypedMemory *memory);

/* `count` is 0, or the length of a variable-length array of `type`. The variable's pointers are
 * followed only if it is `initialised`. */
void typed_memory_add(TypedMemory *memory, Root root, const Value *value, Dwarf_Die type,
                      uint64_t count, bool initialised);

/* The Routes that reach an object through exactly this many pointers, earliest root first. */
GArray *typed_memory_routes(TypedMemory *memory, Address object, ObjectKind kind, int hops);
