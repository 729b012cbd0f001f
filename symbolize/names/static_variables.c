#include "symbolize/names/static_variables.h"

#include "base/each.h"
#include "base/lower_bound.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/names/value_location.h"
#include "symbolize/source/debug_info.h"
#include "symbolize/source/demangle.h"

#include <gelf.h>
#include <string.h>

enum { MAX_UNITS_TRIED = 64 };

/* A unit's bytes hold this address, so that unit may define the variable there. */
typedef struct {
    uint64_t offset;
    guint unit;
    bool argument; /* it looks like the value of an argument at a call site */
} Mention;

typedef struct MentionIndex {
    const Module *module;
    GArray *units;    /* of StaticUnit */
    GArray *mentions; /* by offset */
} MentionIndex;

typedef struct {
    uint64_t base; /* of its entries in .debug_addr; UINT64_MAX if it has none */
    const uint8_t *bytes;
    size_t size;
    Dwarf_Die die;
} RawUnit;

static void add_variable(GArray *variables, Dwarf_Die *die)
{
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;
    StaticVariable variable = {.die = *die};
    if (!dwarf_attr(die, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &ops, &count) != 0 ||
        !die_reference(die, DW_AT_type, &variable.type))
        return;
    variable.whole = count == 1;
    if (variable.whole && location_fixed_offset(&location, ops, &variable.extent.offset)) {
        variable.extent.size = type_size(variable.type);
        g_array_append_val(variables, variable);
    }
    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom != DW_OP_piece)
            continue;
        variable.extent.size = ops[i].number;
        if (i > 0 && location_fixed_offset(&location, &ops[i - 1], &variable.extent.offset))
            g_array_append_val(variables, variable);
        variable.skipped += ops[i].number;
    }
}

static void collect(GArray *variables, Dwarf_Die *scope, bool in_function, int depth)
{
    if (depth == DIE_MAX_DEPTH)
        return;
    EACH_CHILD (child, scope) {
        const int tag = dwarf_tag(&child);
        const bool local_class =
            in_function && (tag == DW_TAG_structure_type || tag == DW_TAG_class_type);
        if (tag == DW_TAG_variable)
            add_variable(variables, &child);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            collect(variables, &child, false, depth + 1);
        else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || local_class)
            collect(variables, &child, true, depth + 1);
    }
}

static void *list_variables(Dwarf_Die *unit)
{
    GArray *variables = g_array_new(false, false, sizeof(StaticVariable));
    Dwarf_Die split;
    uint8_t type;
    const bool skeleton =
        dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.addr;
    collect(variables, skeleton ? &split : unit, false, 0);
    return variables;
}

const GArray *static_variables_in(Dwarf_Die *unit)
{
    static GHashTable *cache;
    return die_cached(&cache, unit, list_variables, (GDestroyNotify)g_array_unref);
}

static void note_mention(MentionIndex *index, const uint8_t *bytes, bool argument)
{
    Mention mention = {.unit = index->units->len, .argument = argument};
    memcpy(&mention.offset, bytes, sizeof mention.offset);
    EACH (const Elf64_Phdr, segment, index->module->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            mention.offset - segment->p_vaddr < segment->p_memsz)
            g_array_append_val(index->mentions, mention);
}

/* Searching for the bytes of a lone DW_OP_addr is fifty times quicker than parsing entries. */
static void scan_entries(MentionIndex *index, const RawUnit *unit)
{
    enum { LEAD = 2, LENGTH = 1 + sizeof(uint64_t) };
    if (unit->size <= LEAD + LENGTH)
        return;
    const uint8_t *end = unit->bytes + unit->size - LENGTH;
    for (const uint8_t *at = unit->bytes + LEAD; (at = memchr(at, LENGTH, (size_t)(end - at)));
         at++)
        if (at[1] == DW_OP_addr)
            note_mention(index, at + 2,
                         at[-2] == 1 && at[-1] >= DW_OP_reg0 && at[-1] <= DW_OP_reg15);
}

static Elf_Data address_table(Dwarf *dwarf)
{
    Elf *elf = dwarf_getelf(dwarf);
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return (Elf_Data){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        const Elf_Data *data =
            name && g_str_has_suffix(name, "debug_addr") ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf)
            return *data;
    }
    return (Elf_Data){0};
}

static int compare_bases(const void *left, const void *right)
{
    const RawUnit *a = left, *b = right;
    return (a->base > b->base) - (a->base < b->base);
}

static GArray *list_raw_units(Dwarf *dwarf)
{
    GArray *units = g_array_new(false, false, sizeof(RawUnit));
    Dwarf_Off start = 0, next;
    size_t header;
    RawUnit unit = {0};
    for (; dwarf_nextcu(dwarf, start, &next, &header, NULL, NULL, NULL) == 0; start = next) {
        Dwarf_Die last;
        /* The second look-up shows that the unit's length stays inside the section. */
        if (next <= start + header || !dwarf_offdie(dwarf, start + header, &unit.die) ||
            !dwarf_offdie(dwarf, next - 1, &last))
            break;
        unit.bytes = unit.die.addr;
        unit.size = next - start - header;
        Dwarf_Attribute base;
        if ((!dwarf_attr(&unit.die, DW_AT_addr_base, &base) &&
             !dwarf_attr(&unit.die, DW_AT_GNU_addr_base, &base)) ||
            dwarf_formudata(&base, &unit.base) != 0)
            unit.base = UINT64_MAX;
        g_array_append_val(units, unit);
    }
    g_array_sort(units, compare_bases);
    return units;
}

static int compare_mentions(const void *left, const void *right)
{
    const Mention *a = left, *b = right;
    return a->offset == b->offset ? a->argument - b->argument : a->offset < b->offset ? -1 : 1;
}

static void fill_index(MentionIndex *index, Dwarf *dwarf)
{
    /* A skeleton's entries are in another file, which is far bulkier than its addresses. */
    enum { BYTES_PER_ADDRESS_BYTE = 32 };
    g_autoptr(GArray) units = list_raw_units(dwarf);
    const Elf_Data table = address_table(dwarf);
    EACH (RawUnit, unit, units) {
        const guint before = index->mentions->len;
        const uint64_t end = MIN(table.d_size, unit_index + 1 < units->len ? unit[1].base : -1UL);
        const uint64_t size = end > unit->base ? end - unit->base : 0;
        for (uint64_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
            note_mention(index, (const uint8_t *)table.d_buf + unit->base + at, false);
        scan_entries(index, unit);
        const StaticUnit kept = {unit->die, MAX(unit->size, size * BYTES_PER_ADDRESS_BYTE)};
        if (index->mentions->len > before)
            g_array_append_val(index->units, kept);
    }
    g_array_sort(index->mentions, compare_mentions);
}

static void free_index(void *data)
{
    MentionIndex *index = data;
    g_array_unref(index->units);
    g_array_unref(index->mentions);
    g_free(index);
}

static const MentionIndex *index_of(Module *module)
{
    if (module->mentions)
        return module->mentions;
    MentionIndex *index = module->mentions = g_new(MentionIndex, 1);
    *index = (MentionIndex){module, g_array_new(false, false, sizeof(StaticUnit)),
                            g_array_new(false, false, sizeof(Mention))};
    module_on_free(module, free_index, index);
    Dwarf *dwarf = debug_info_dwarf(module);
    if (dwarf)
        fill_index(index, dwarf);
    return index;
}

const GArray *static_units(Module *module)
{
    return index_of(module)->units;
}

const StaticVariable *static_variable_at(Module *module, uint64_t offset)
{
    const MentionIndex *index = index_of(module);
    GArray *mentions = index->mentions;
    const guint below =
        LOWER_BOUND(i, mentions->len, g_array_index(mentions, Mention, i).offset <= offset);
    if (below == 0)
        return NULL;
    Extent symbol;
    const bool sized = module_symbol_at(debug_info_symbols(module), offset, &symbol) != NULL;
    const uint64_t start =
        sized ? symbol.offset : g_array_index(mentions, Mention, below - 1).offset;
    const guint first =
        LOWER_BOUND(i, mentions->len, g_array_index(mentions, Mention, i).offset < start);
    for (guint i = first; i < MIN(below, first + MAX_UNITS_TRIED); i++) {
        const Mention *mention = &g_array_index(mentions, Mention, i);
        if (mention->offset != start)
            break;
        const GArray *variables =
            static_variables_in(&g_array_index(index->units, StaticUnit, mention->unit).die);
        EACH (const StaticVariable, variable, variables)
            if (variable->extent.offset == start &&
                (sized || offset - start < variable->extent.size))
                return variable;
    }
    return NULL;
}

char *static_symbol_name(const char *symbol)
{
    static const char CRITICAL[] = ".gomp_critical_user_";
    if (g_str_has_prefix(symbol, CRITICAL)) {
        const char *section = symbol + strlen(CRITICAL);
        return g_strdup_printf("critical(%.*s)", (int)strcspn(section, "."), section);
    }
    /* What source code does not say: parameter lists, tags, anonymous scopes, serial numbers. */
    static GRegex *noise;
    if (!noise)
        noise = g_regex_new("^guard variable for |\\(anonymous namespace\\)::|\\[abi:\\w+\\]|"
                            "(\\((?:[^()]++|(?1))*\\))( const)?(?=::)|(\\.\\d+)+$",
                            G_REGEX_RAW, 0, NULL);
    const char *readable = demangle_function(symbol, true);
    char *bare = g_regex_replace_literal(noise, readable, -1, 0, "", 0, NULL);
    GString *name = g_string_new(bare ? bare : readable);
    g_free(bare);
    /* clang calls a C function's static `function.variable`. */
    g_string_replace(name, ".", "::", 1);
    return g_string_free(name, false);
}
