#include "symbolize/source/die_tree.h"

#include "symbolize/source/debug_info.h"

static GSList *caches;

const char *die_name(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name ? name : "";
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result)
{
    Dwarf_Attribute value;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &value), result) != NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number) == 0 ? number
                                                                                       : otherwise;
}

void die_caches_clear(void)
{
    for (const GSList *link = caches; link; link = link->next)
        g_hash_table_remove_all(link->data);
}

void *die_cached(GHashTable **cache, Dwarf_Die *die, void *(*build)(Dwarf_Die *die),
                 GDestroyNotify free_value)
{
    if (!*cache) {
        *cache = g_hash_table_new_full(NULL, NULL, NULL, free_value);
        caches = g_slist_prepend(caches, *cache);
    }
    void *key = die->addr, *value = g_hash_table_lookup(*cache, key);
    if (!value) {
        value = build(die);
        g_hash_table_insert(*cache, key, value);
    }
    return value;
}

const char *die_linkage_name(Dwarf_Die *function)
{
    Dwarf_Attribute value;
    return dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &value)
                                ?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &value));
}

Dwarf_Die die_declaration(Dwarf_Die die)
{
    Dwarf_Attribute link;
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++)
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
             !dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    return die;
}

static void *qualify(Dwarf_Die *die)
{
    GString *name = g_string_new(NULL);
    Dwarf_Die scope = *die;
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        Dwarf_Die declaration = die_declaration(scope);
        const char *part = die_name(&declaration);
        if (!debug_info_parent(&declaration, &scope))
            break;
        if (*part && name->len > 0)
            g_string_prepend(name, "::");
        g_string_prepend(name, part);
    }
    return g_string_free(name, false);
}

const char *die_qualified_name(Dwarf_Die *die)
{
    static GHashTable *cache;
    return die_cached(&cache, die, qualify, g_free);
}

Language die_language(const Dwarf_Die *die)
{
    enum { DWARF_LANGUAGE_C17 = 0x2c };
    Dwarf_Die copy = *die, unit;
    switch (dwarf_srclang(dwarf_diecu(&copy, &unit, NULL, NULL))) {
    case DW_LANG_C:
    case DW_LANG_C89:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case DWARF_LANGUAGE_C17:
        return LANGUAGE_C;
    case DW_LANG_Rust:
        return LANGUAGE_RUST;
    default:
        return LANGUAGE_OTHER;
    }
}

bool location_fixed_offset(Dwarf_Attribute *location, const Dwarf_Op *op, uint64_t *offset)
{
    Dwarf_Attribute entry;
    *offset = op->number;
    return op->atom == DW_OP_addr ||
           ((op->atom == DW_OP_addrx || op->atom == DW_OP_GNU_addr_index) &&
            dwarf_getlocation_attr(location, op, &entry) == 0 &&
            dwarf_formaddr(&entry, offset) == 0);
}
