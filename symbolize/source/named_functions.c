#include "symbolize/source/named_functions.h"

#include "base/each.h"
#include "symbolize/source/debug_info.h"
#include "symbolize/source/demangle.h"
#include "symbolize/source/die_tree.h"

#include <string.h>

typedef struct {
    const char *typed;
    char *spelling;
    char *identifier; /* the last one, which any matching symbol contains */
} Wanted;

/* Without spaces and anonymous scopes, and without whatever else the user has left out. */
static char *respell(const char *name, bool with_templates)
{
    g_autoptr(GString) text = g_string_new(name);
    g_string_replace(text, "(anonymous namespace)::", "", 0);
    g_string_replace(text, " ", "", 0);
    g_string_replace(text, "(void)", "()", 0);
    if (g_str_has_suffix(text->str, ")const"))
        g_string_truncate(text, text->len - strlen("const"));
    GString *kept = g_string_new(NULL);
    int depth = 0;
    for (const char *at = text->str; *at; at++) {
        depth += *at == '<';
        if (with_templates || depth == 0)
            g_string_append_c(kept, *at);
        depth -= depth > 0 && *at == '>';
    }
    return g_string_free(kept, false);
}

static Wanted wanted_new(const char *typed)
{
    g_autofree char *bare = respell(typed, false);
    bare[strcspn(bare, "(")] = '\0';
    const char *scope_end = strrchr(bare, ':');
    return (Wanted){typed, respell(typed, true), g_strdup(scope_end ? scope_end + 1 : bare)};
}

static void wanted_clear(Wanted *wanted)
{
    g_free(wanted->spelling);
    g_free(wanted->identifier);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wanted, wanted_clear)

static bool is_spelled(const Wanted *wanted, const char *readable)
{
    const char *spelling = wanted->spelling;
    g_autofree char *found = respell(readable, strchr(spelling, '<'));
    g_autofree char *in_scope = g_strconcat("::", spelling, NULL);
    return g_str_equal(found, spelling) ||
           (strcspn(spelling, ":") < strcspn(spelling, "(") && g_str_has_suffix(found, in_scope));
}

static bool matches(const char *symbol, const void *context)
{
    const Wanted *wanted = context;
    /* A cold part is jumped to from the middle of its function. */
    if (!strstr(symbol, wanted->identifier) || strstr(symbol, ".cold") ||
        strstr(symbol, "._omp_fn"))
        return false;
    g_autofree char *bare = demangle_without_clone_suffix(symbol);
    g_autofree char *readable = demangle_copy(symbol, strchr(wanted->spelling, '('));
    g_autofree char *before_parameters =
        g_strndup(wanted->spelling, strcspn(wanted->spelling, "("));
    return g_str_equal(symbol, wanted->typed) || g_str_equal(bare, before_parameters) ||
           is_spelled(wanted, readable);
}

/* A clone lists the parameters that it has lost after the others. */
static bool find_first_parameter(Dwarf_Die function, Dwarf_Die *found)
{
    Dwarf_Die model = function, first = {0}, origin;
    Dwarf_Attribute link;
    if (dwarf_attr(&function, DW_AT_abstract_origin, &link))
        dwarf_formref_die(&link, &model);
    EACH_CHILD (child, &model)
        if (!first.addr && dwarf_tag(&child) == DW_TAG_formal_parameter)
            first = child;
    EACH_CHILD (child, &function)
        if (first.addr &&
            (child.addr == first.addr || (die_reference(&child, DW_AT_abstract_origin, &origin) &&
                                          origin.addr == first.addr))) {
            *found = child;
            return true;
        }
    return false;
}

static FirstArgument locate_parameter(Dwarf_Die *parameter, FunctionCopy *copy)
{
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation_addr(dwarf_attr(parameter, DW_AT_location, &location),
                               copy->extent.offset, &ops, &count, 1) <= 0 ||
        count == 0)
        return ARGUMENT_UNKNOWN;
    if (count == 2 && ops[1].atom == DW_OP_stack_value &&
        location_fixed_offset(&location, ops, &copy->constant))
        return ARGUMENT_CONSTANT;
    return ops[count - 1].atom == DW_OP_stack_value ? ARGUMENT_UNKNOWN : ARGUMENT_PASSED;
}

static bool is_nap(const char *callee)
{
    return callee && (strstr(callee, "yield") || strstr(callee, "sleep"));
}

/* Whether it follows no pointer, can pass none on, and works on a single fixed address. */
static bool works_on_one_global(Module *module, FunctionCopy *copy)
{
    uint64_t global = 0;
    InstructionSummary next;
    for (uint64_t at = copy->extent.offset; at < copy->extent.offset + copy->extent.size;
         at = next.end) {
        if (!code_summarize(module_code(module), at, &next) || next.uses_pointer ||
            next.uses_fp_memory || (global && next.global && next.global != global) ||
            (next.flow == FLOW_CALL && !is_nap(module_import_called_at(module, next.end - 1))) ||
            (next.flow == FLOW_JUMP && next.target - copy->extent.offset >= copy->extent.size))
            return false;
        global = global ? global : next.global;
    }
    copy->constant = global;
    return global != 0;
}

/* A compiler may change how a function is called once it knows every caller. gcc then renames it,
 * and clang does not. */
static FirstArgument find_first_argument(Module *module, FunctionCopy *copy, bool may_read_dwarf)
{
    size_t count = 0;
    const Dwarf_Die *scopes =
        may_read_dwarf ? debug_info_scopes(module, copy->extent.offset, &count) : NULL;
    Dwarf_Die parameter;
    const bool is_described = count > 0 && find_first_parameter(scopes[count - 1], &parameter);
    const FirstArgument described =
        is_described ? locate_parameter(&parameter, copy) : ARGUMENT_UNKNOWN;
    if (described != ARGUMENT_UNKNOWN)
        return described;
    if (works_on_one_global(module, copy))
        return ARGUMENT_CONSTANT;
    return is_described || strstr(copy->symbol, ".constprop.") ? ARGUMENT_UNKNOWN : ARGUMENT_PASSED;
}

GArray *named_function_copies(Module *module, const char *name)
{
    g_auto(Wanted) wanted = wanted_new(name);
    const bool is_local = !g_getenv("DEBUGINFOD_URLS") || debug_info_is_inside(module);
    g_autoptr(GArray) functions =
        module_functions_where(is_local ? debug_info_symbols(module) : module, matches, &wanted);
    GArray *copies = g_array_new(false, false, sizeof(FunctionCopy));
    EACH (const NamedFunction, function, functions) {
        FunctionCopy copy = {function->name, function->extent, ARGUMENT_PASSED, 0};
        if (function->is_local)
            copy.first_argument = find_first_argument(module, &copy, is_local);
        g_array_append_val(copies, copy);
    }
    return copies;
}

static bool is_wanted_function(const Wanted *wanted, Dwarf_Die *function)
{
    const char *symbol = die_linkage_name(function);
    if (symbol)
        return matches(symbol, wanted);
    if (!g_str_has_prefix(die_name(function), wanted->identifier))
        return false;
    /* A static C++ function has no linkage name, so its parameters are not compared. */
    g_autofree char *typed = g_strndup(wanted->spelling, strcspn(wanted->spelling, "("));
    g_auto(Wanted) unlisted = wanted_new(typed);
    return is_spelled(&unlisted, die_qualified_name(function));
}

/* The parts of a function that was split count as inlined into each other. */
static void count_inlined(const Wanted *wanted, Dwarf_Die *parent, InlinedCalls *calls, int depth)
{
    EACH_CHILD (child, parent) {
        const int tag = dwarf_tag(&child);
        const bool is_call = tag == DW_TAG_inlined_subroutine;
        if (!(is_call || (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration))) ||
            !is_wanted_function(wanted, &child)) {
            if (depth < DIE_MAX_DEPTH)
                count_inlined(wanted, &child, calls, depth + 1);
        } else if (is_call && calls->count++ == 0) {
            calls->file = debug_info_file(&child, DW_AT_call_file);
            calls->line = (int)die_number(&child, DW_AT_call_line, 0);
        }
    }
}

InlinedCalls named_function_inlined_calls(Module *module, const char *name)
{
    g_auto(Wanted) wanted = wanted_new(name);
    InlinedCalls calls = {0};
    Dwarf *dwarf = debug_info_dwarf(module);
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
        Dwarf_Addr base, start, end;
        if (type == DW_UT_skeleton && dwarf_ranges(&die, 0, &base, &start, &end) > 0)
            debug_info_unit_at(module, start, &die);
        if (die.addr)
            count_inlined(&wanted, &die, &calls, 0);
    }
    return calls;
}
