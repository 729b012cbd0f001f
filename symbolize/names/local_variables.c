#include "symbolize/names/local_variables.h"

#include "symbolize/elf/module_private.h"
#include "symbolize/source/debug_info.h"

static uint64_t line_at(Place place)
{
    const char *file;
    int line;
    return debug_info_line_at(place.module, place.offset, &file, &line) ? (uint64_t)line : 0;
}

/* A location list covers only the code in which the variable has its value. */
static bool has_location_list(Dwarf_Die *die)
{
    Dwarf_Attribute location;
    Dwarf_Block block;
    return dwarf_attr(die, DW_AT_location, &location) && dwarf_formblock(&location, &block) != 0;
}

/* `line` is where the scope's function has got to, or 0 if that is unknown. */
static void add_scope(GArray *variables, Dwarf_Die scope, LocalVariable variable, uint64_t line)
{
    EACH_CHILD (child, &scope) {
        const int tag = dwarf_tag(&child);
        variable.die = child;
        variable.parameter = tag == DW_TAG_formal_parameter;
        if ((!variable.parameter && tag != DW_TAG_variable) ||
            dwarf_hasattr(&child, DW_AT_declaration) ||
            !die_reference(&child, DW_AT_type, &variable.type))
            continue;
        const uint64_t declared = die_number(&child, DW_AT_decl_line, 0);
        variable.passed = declared < line;
        variable.initialised = variable.parameter || variable.passed || has_location_list(&child);
        if (variable.initialised || line == 0 || declared == line)
            g_array_append_val(variables, variable);
    }
}

static GArray *list_variables(Place place)
{
    GArray *variables = g_array_new(false, false, sizeof(LocalVariable));
    size_t count = 0, callee = SIZE_MAX, first = 0;
    const Dwarf_Die *scopes = debug_info_scopes(place.module, place.offset, &count);
    uint64_t line = count > 0 ? line_at(place) : 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die function = scopes[i];
        if (dwarf_tag(&function) == DW_TAG_lexical_block)
            continue;
        for (; first <= i; first++)
            add_scope(variables, scopes[first],
                      (LocalVariable){.function = function, .scope = first, .callee = callee},
                      line);
        line = die_number(&function, DW_AT_call_line, 0);
        callee = i;
    }
    return variables;
}

const GArray *local_variables_at(Place place)
{
    static const GArray none;
    if (!place.module)
        return &none;
    GHashTable *cache =
        module_table(place.module, &place.module->local_variables, (GDestroyNotify)g_array_unref);
    GArray *variables = g_hash_table_lookup(cache, GSIZE_TO_POINTER(place.offset));
    if (!variables) {
        variables = list_variables(place);
        g_hash_table_insert(cache, GSIZE_TO_POINTER(place.offset), variables);
    }
    return variables;
}
