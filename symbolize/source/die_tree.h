/* These functions give the attributes and relatives of DWARF entries (DIEs). What is cached lasts
 * until die_caches_clear(). */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

/* Debug info may be damaged and loop, so every descent stops here. */
enum { DIE_MAX_DEPTH = 48 };

#define EACH_CHILD(child, parent)                                                                  \
    for (Dwarf_Die child, *child##_at = dwarf_child(parent, &(child)) == 0 ? &(child) : NULL;      \
         child##_at; child##_at = dwarf_siblingof(&(child), &(child)) == 0 ? &(child) : NULL)

/* These follow declarations and abstract origins. The name is "" if there is none. */
const char *die_name(Dwarf_Die *die);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
/* The mangled name, or NULL. */
const char *die_linkage_name(Dwarf_Die *function);
/* The entry that sits in the namespace or class. */
Dwarf_Die die_declaration(Dwarf_Die die);

/* "ns::Class::function::variable", without anonymous scopes or parameter lists. */
const char *die_qualified_name(Dwarf_Die *die);

/* Whether this operation of a location names a fixed place in its module. */
bool location_fixed_offset(Dwarf_Attribute *location, const Dwarf_Op *op, uint64_t *offset);

typedef enum { LANGUAGE_C, LANGUAGE_RUST, LANGUAGE_OTHER } Language;
Language die_language(const Dwarf_Die *die);

/* What `build` gave for this entry the first time; it is kept in `*cache`. */
void *die_cached(GHashTable **cache, Dwarf_Die *die, void *(*build)(Dwarf_Die *die),
                 GDestroyNotify free_value);
/* Call when a module is freed. Entries are known by their addresses, which may then be reused. */
void die_caches_clear(void);
