#include "symbolize/names/global_roots.h"

#include "base/each.h"
#include "base/lower_bound.h"
#include "symbolize/elf/library_code.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/names/static_variables.h"
#include "symbolize/source/debug_info.h"

enum {
    DEBUG_INFO_BUDGET = 1 << 20, /* parsed without a lead; about 15 ms */
    DATA_BUDGET = 16 << 20,      /* of each segment, searched for leads */
    LEAD_DISTANCE = 16 << 20,
    LEADS_PER_OBJECT = 4,
    MAX_LEADS = 256, /* each may mean parsing a unit */
};

/* A word in a module's data that points somewhere else. */
typedef struct {
    uint64_t value;
    Place place;
    bool used;
} Lead;

struct GlobalRoots {
    Layout *layout;
    TypedMemory *memory;
    GHashTable *done; /* modules and units */
    uint64_t parsed;
    GArray *leads; /* by value; NULL until needed */
    size_t leads_used;
};

GlobalRoots *global_roots_new(Layout *layout, TypedMemory *memory)
{
    GlobalRoots *roots = g_new(GlobalRoots, 1);
    *roots =
        (GlobalRoots){.layout = layout, .memory = memory, .done = g_hash_table_new(NULL, NULL)};
    return roots;
}

void global_roots_free(GlobalRoots *roots)
{
    g_hash_table_unref(roots->done);
    g_clear_pointer(&roots->leads, g_array_unref);
    g_free(roots);
}

static void add_variable(GlobalRoots *roots, Module *module, const StaticVariable *variable)
{
    /* The linker gives a discarded variable the address 0. */
    if (!variable->whole || variable->extent.offset == 0)
        return;
    const VariableValue value = {
        .address = layout_address(roots->layout, (Place){module, variable->extent.offset})};
    typed_memory_add(roots->memory, (RootVariable){.die = variable->die}, &value, variable->type, 0,
                     true);
}

static void add_unit(GlobalRoots *roots, Module *module, Dwarf_Die *unit)
{
    if (!g_hash_table_add(roots->done, unit->addr))
        return;
    const GArray *variables = static_variables_in(unit);
    EACH (const StaticVariable, variable, variables)
        add_variable(roots, module, variable);
}

static void add_module(GlobalRoots *roots, Module *module)
{
    if (!module || !g_hash_table_add(roots->done, module))
        return;
    const GArray *units = static_units(module);
    EACH (StaticUnit, unit, units) {
        if (roots->parsed + unit->bytes > DEBUG_INFO_BUDGET)
            continue;
        roots->parsed += unit->bytes;
        add_unit(roots, module, &unit->die);
    }
}

void global_roots_add_for_code(GlobalRoots *roots, Place code)
{
    Dwarf_Die unit;
    if (!code.module || library_is_runtime(code.module) ||
        !debug_info_unit_at(code.module, code.offset, &unit))
        return;
    add_unit(roots, code.module, &unit);
    add_module(roots, code.module);
}

void global_roots_add_for_program(GlobalRoots *roots)
{
    add_module(roots, layout_program(roots->layout));
}

static void find_leads_in(GlobalRoots *roots, Module *module, const Elf64_Phdr *segment)
{
    Target *target = layout_target(roots->layout);
    const uint64_t offset = segment->p_vaddr - segment->p_vaddr % sizeof(uint64_t);
    const size_t size = MIN(segment->p_memsz + segment->p_vaddr - offset, DATA_BUDGET);
    const Address start = layout_address(roots->layout, (Place){module, offset});
    g_autofree uint64_t *words = g_malloc(size);
    const size_t count = target_read_some(target, start, words, size) / sizeof *words;
    for (size_t i = 0; i < count; i++) {
        const Address address = address_of(words[i]);
        const Mapping *mapping = words[i] ? target_mapping_at(target, address) : NULL;
        const Lead lead = {words[i], {module, offset + i * sizeof *words}, false};
        if (mapping && mapping->writable && !address_within(address, start, size))
            g_array_append_val(roots->leads, lead);
    }
}

static int compare_leads(const void *left, const void *right)
{
    const Lead *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static void find_leads(GlobalRoots *roots)
{
    roots->leads = g_array_new(false, false, sizeof(Lead));
    const GArray *files = layout_files(roots->layout);
    EACH (const LoadedFile, file, files) {
        Module *module = layout_locate(roots->layout, file->start).module;
        if (!module || library_is_runtime(module))
            continue;
        EACH (const Elf64_Phdr, segment, module->segments)
            if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
                find_leads_in(roots, module, segment);
    }
    g_array_sort(roots->leads, compare_leads);
}

void global_roots_add_for_object(GlobalRoots *roots, Address object)
{
    if (!roots->leads)
        find_leads(roots);
    const guint below = LOWER_BOUND(
        i, roots->leads->len, g_array_index(roots->leads, Lead, i).value <= address_value(object));
    for (guint i = 1; i <= MIN(below, LEADS_PER_OBJECT) && roots->leads_used < MAX_LEADS; i++) {
        Lead *lead = &g_array_index(roots->leads, Lead, below - i);
        if (lead->used || address_value(object) - lead->value > LEAD_DISTANCE)
            continue;
        lead->used = true;
        roots->leads_used++;
        const StaticVariable *variable = static_variable_at(lead->place.module, lead->place.offset);
        if (variable)
            add_variable(roots, lead->place.module, variable);
    }
}
