/* Finds the unit, scopes and line of an offset. Only units that are asked about are read. */
#include "symbolize/source/debug_info.h"

#include "base/each.h"
#include "base/lower_bound.h"
#include "symbolize/elf/debug_files.h"
#include "symbolize/elf/library_code.h"
#include "symbolize/elf/mapped_elf.h"

#include <dwarf.h>

enum { DEEPEST_NESTING = 256 };

typedef struct {
    uint64_t start, end;
    Dwarf_Die die;
} DieRange;

typedef struct DebugInfo {
    Module *holder;
    Dwarf *dwarf;
    GArray *units;         /* of DieRange; clang writes no .debug_aranges */
    GHashTable *functions; /* for each unit, a GArray of DieRange */
    GHashTable *scopes;    /* for each offset, a GArray of Dwarf_Die */
} DebugInfo;

static void end_dwarf(void *dwarf)
{
    dwarf_end(dwarf);
}

/* Keeps a debug file for as long as the module that needs it. */
static void depend_on(Module *module, Module *file)
{
    module_on_free(module, (GDestroyNotify)module_unref, module_ref(file));
}

static void free_debug_info(void *data)
{
    DebugInfo *info = data;
    g_clear_pointer(&info->units, g_array_unref);
    g_hash_table_unref(info->functions);
    g_hash_table_unref(info->scopes);
    dwarf_end(info->dwarf);
    g_free(info);
}

/* False if one is needed and missing. libdw would then take any file of that name, unchecked. */
static bool attach_supplement(Module *module, const DebugInfo *info)
{
    Elf64_Shdr link;
    if (!module_section(info->holder, SHT_PROGBITS, ".gnu_debugaltlink", &link))
        return true;
    Module *file = debug_file_find_supplement(info->holder, info->dwarf);
    Dwarf *supplement = file ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (!supplement)
        return false;
    dwarf_setalt(info->dwarf, supplement);
    depend_on(module, file);
    module_on_free(module, end_dwarf, supplement);
    return true;
}

static void open_dwarf(Module *module, DebugInfo *info)
{
    info->dwarf = debug_file_open_dwarf(module, module);
    /* A runtime's frames are folded away, so its debug file is not worth loading or fetching. */
    Module *separate = info->dwarf || library_is_runtime(module) ? NULL : debug_file_find(module);
    if (separate) {
        depend_on(module, separate);
        info->holder = separate;
        info->dwarf = debug_file_open_dwarf(module, separate);
    }
    if (info->dwarf && !attach_supplement(module, info))
        g_clear_pointer(&info->dwarf, dwarf_end);
}

static DebugInfo *debug_info_of(Module *module)
{
    if (module->debug_info)
        return module->debug_info;
    DebugInfo *info = module->debug_info = g_new0(DebugInfo, 1);
    info->holder = module;
    info->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    info->scopes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    if (!library_is_libc(module))
        open_dwarf(module, info);
    /* Last, so that it is freed before the files that it reads. */
    module_on_free(module, free_debug_info, info);
    return info;
}

Dwarf *debug_info_dwarf(Module *module)
{
    if (!module_is_intact(module))
        return NULL;
    const DebugInfo *info = debug_info_of(module);
    return module_is_intact(info->holder) ? info->dwarf : NULL;
}

bool debug_info_is_inside(const Module *module)
{
    return module_section(module, SHT_PROGBITS, ".debug_info", &(Elf64_Shdr){0});
}

Module *debug_info_symbols(Module *module)
{
    if (module_has_symbol_table(module))
        return module;
    Module *holder = debug_info_of(module)->holder;
    return module_has_symbol_table(holder) ? holder : module;
}

static void add_ranges(GArray *ranges, Dwarf_Die *die)
{
    DieRange range = {.die = *die};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
        /* The linker moves discarded code to address 0 or 1. */
        if (range.start > 1 && range.start < range.end)
            g_array_append_val(ranges, range);
}

static int compare_ranges(const void *left, const void *right)
{
    const DieRange *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Every unit that uses an inline function claims the one copy that the linker kept, which is the
 * first unit's. So among equals, which a stable sort leaves in order, the first is taken. */
static const DieRange *range_at(const GArray *ranges, uint64_t offset)
{
    const guint low =
        LOWER_BOUND(i, ranges->len, g_array_index(ranges, DieRange, i).start <= offset);
    const DieRange *found = NULL;
    for (guint i = low; i > 0; i--) {
        const DieRange *range = &g_array_index(ranges, DieRange, i - 1);
        if (found && range->start != found->start)
            break;
        if (offset < range->end)
            found = range;
    }
    return found;
}

static GArray *index_units(Dwarf *dwarf)
{
    GArray *units = g_array_new(false, false, sizeof(DieRange));
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        if (die.addr)
            add_ranges(units, &die);
    g_array_sort(units, compare_ranges);
    return units;
}

/* For split DWARF this is the skeleton, which has the line table. */
static bool linked_unit_at(Module *module, uint64_t offset, Dwarf_Die *unit)
{
    if (!debug_info_dwarf(module))
        return false;
    DebugInfo *info = debug_info_of(module);
    if (!info->units)
        info->units = index_units(info->dwarf);
    const DieRange *range = range_at(info->units, offset);
    if (range)
        *unit = range->die;
    return range != NULL;
}

bool debug_info_unit_at(Module *module, uint64_t offset, Dwarf_Die *unit)
{
    if (!linked_unit_at(module, offset, unit))
        return false;
    uint8_t type;
    Dwarf_Die split;
    if (dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.addr) {
        Elf *file = dwarf_getelf(dwarf_cu_getdwarf(split.cu));
        mapped_elf_guard(file);
        module_on_free(module, mapped_elf_unguard, file);
        *unit = split;
    }
    return true;
}

/* Functions also hide in namespaces, in classes and, as lambdas, in other functions. */
static void collect_functions(Dwarf_Die *parent, GArray *functions, int depth)
{
    Dwarf_Die child;
    if (depth == DEEPEST_NESTING || dwarf_child(parent, &child) != 0)
        return;
    do {
        const int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && dwarf_hasattr(&child, DW_AT_declaration))
            continue;
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &child);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            collect_functions(&child, functions, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

static const DieRange *function_at(Module *module, uint64_t offset)
{
    Dwarf_Die unit;
    if (!debug_info_unit_at(module, offset, &unit))
        return NULL;
    GHashTable *by_unit = debug_info_of(module)->functions;
    GArray *functions = g_hash_table_lookup(by_unit, unit.cu);
    if (!functions) {
        functions = g_array_new(false, false, sizeof(DieRange));
        collect_functions(&unit, functions, 0);
        g_array_sort(functions, compare_ranges);
        g_hash_table_insert(by_unit, unit.cu, functions);
    }
    return range_at(functions, offset);
}

/* Appends the scopes inside `parent`, innermost first. A block without ranges of its own may still
 * hold scopes that have them. */
static bool add_inner_scopes(Dwarf_Die *parent, uint64_t offset, GArray *scopes, int depth)
{
    Dwarf_Die child;
    if (depth == DEEPEST_NESTING || dwarf_child(parent, &child) != 0)
        return false;
    do {
        const int tag = dwarf_tag(&child);
        if (tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine)
            continue;
        const bool covers = dwarf_haspc(&child, offset) > 0;
        if (!covers && (dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges)))
            continue;
        if (add_inner_scopes(&child, offset, scopes, depth + 1) || covers) {
            g_array_append_val(scopes, child);
            return true;
        }
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

const Dwarf_Die *debug_info_scopes(Module *module, uint64_t offset, size_t *count)
{
    *count = 0;
    if (!debug_info_dwarf(module))
        return NULL;
    GHashTable *by_offset = debug_info_of(module)->scopes;
    GArray *scopes = g_hash_table_lookup(by_offset, GSIZE_TO_POINTER(offset));
    if (!scopes) {
        scopes = g_array_new(false, false, sizeof(Dwarf_Die));
        const DieRange *function = function_at(module, offset);
        if (function) {
            Dwarf_Die die = function->die;
            add_inner_scopes(&die, offset, scopes, 0);
            g_array_append_val(scopes, die);
        }
        g_hash_table_insert(by_offset, GSIZE_TO_POINTER(offset), scopes);
    }
    *count = scopes->len;
    return (const Dwarf_Die *)scopes->data;
}

/* Entries are laid out depth first, so the last child that starts before one contains it. */
bool debug_info_parent(Dwarf_Die *die, Dwarf_Die *parent)
{
    const Dwarf_Off wanted = dwarf_dieoffset(die);
    Dwarf_Die holder, child, next;
    if (!dwarf_diecu(die, &holder, NULL, NULL))
        return false;
    while (dwarf_dieoffset(&holder) < wanted && dwarf_child(&holder, &child) == 0) {
        while (dwarf_siblingof(&child, &next) == 0 && dwarf_dieoffset(&next) <= wanted)
            child = next;
        if (dwarf_dieoffset(&child) == wanted) {
            *parent = holder;
            return true;
        }
        holder = child;
    }
    return false;
}

static const char *absolute_path(Dwarf_Files *files, const char *name)
{
    const char *const *folders;
    size_t count;
    if (!name)
        return NULL;
    const bool has_base = dwarf_getsrcdirs(files, &folders, &count) == 0 && count > 0 &&
                          folders[0] && *folders[0] == '/';
    if (!has_base && !g_path_is_absolute(name))
        return g_intern_string(name);
    g_autofree char *path = g_canonicalize_filename(name, has_base ? folders[0] : "/");
    return g_intern_string(path);
}

const char *debug_info_file(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word index;
    Dwarf_Die unit, skeleton;
    uint8_t type;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &index) != 0 ||
        dwarf_cu_info(found.cu, NULL, &type, &unit, &skeleton, NULL, NULL, NULL) != 0)
        return NULL;
    Dwarf_Files *files;
    if (dwarf_getsrcfiles(type == DW_UT_split_compile && skeleton.addr ? &skeleton : &unit, &files,
                          NULL) != 0)
        return NULL;
    return absolute_path(files, dwarf_filesrc(files, index, NULL, NULL));
}

bool debug_info_line_at(Module *module, uint64_t offset, const char **file, int *line)
{
    Dwarf_Die unit;
    Dwarf_Line *row =
        linked_unit_at(module, offset, &unit) ? dwarf_getsrc_die(&unit, offset) : NULL;
    Dwarf_Files *files;
    size_t index;
    if (!row || dwarf_lineno(row, line) != 0 || dwarf_line_file(row, &files, &index) != 0)
        return false;
    *file = absolute_path(files, dwarf_filesrc(files, index, NULL, NULL));
    return true;
}
